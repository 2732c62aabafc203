"""What the worker does for each request, and in what order.

Writes run on one thread, in the order of their arrival, behind the loading of the models. Reads run beside them.
"""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from memsys.core.clock import local_now, now
from memsys.core.errors import InvalidInputError, ModelError, NotFoundError, StoreError
from memsys.core.records import Hit, Owner, Scope
from memsys.hermes import sharing
from memsys.hermes.files.format import TARGETS
from memsys.hermes.history.messages import own_words, without_recalled
from memsys.hermes.plugin.failures import note_failure
from memsys.hermes.scopes import HermesCaller, local_scope
from memsys.hermes.worker.tools import WRITING, Tools
from memsys.hermes.worker.turns import Turns
from memsys.hermes.workspace import Workspace
from memsys.text.context import render

SendAnswer = Callable[..., None]
"""Sends the fields of an answer to the plug-in."""

DEGRADED = "Degraded: the models are not ready, so these were found by keywords alone. memsys_recall may find more.\n"
UNFINISHED = "memsys has not finished the user's request to forget. Do not say that it is done."
_CONTEXT_TOKENS = 800
_LONGEST_QUERY = 2000
_READERS = 16
_TOOL_WAIT_SECONDS = 45
_FORGET_WAIT_SECONDS = 1
_MESSAGES_AT_ONCE = 20
_IDLE_SECONDS = 3600
_POLL_SECONDS = 5
_RETRY_SECONDS = 60


class Request(BaseModel):
    op: Literal["session", "author", "prefetch", "turn", "file_write", "tool"]
    caller: HermesCaller
    at: datetime | None = None
    turn: str = ""
    said: str = ""
    replied: str = ""
    query: str = ""
    wait_until: float = 0.0
    entry: str = ""
    is_filed: bool = True
    old_text: str = ""
    is_in_turn: bool = False
    tool: str = ""
    arguments: Any = None


class Worker:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._opened: Workspace | None = None
        self._opening = threading.Lock()
        self._writes, self._reads = ThreadPoolExecutor(1), ThreadPoolExecutor(_READERS)
        self._latest_write: dict[Owner, Future[None]] = {}
        self._unfinished: list[Future[None]] = []
        self._turns = Turns(self._workspace)
        self._is_warm = threading.Event()
        self._is_slow = False
        self._has_new_messages = threading.Event()
        self._start = self._writes.submit(self._try_step, "start", self._warm_up)
        self._sharing_lock = threading.Lock()
        for background in (self._keep_importing, self._poll):
            threading.Thread(target=background, daemon=True).start()

    def submit(self, request: Request, answer: SendAnswer) -> None:
        scope = request.caller.scope(self._home)
        if request.op == "file_write" and request.is_filed:
            with self._logging_failure("mirror"):
                self._workspace().files.note_author(request.entry, scope)
        work = partial(self._serve, request, scope, answer)
        is_write = request.op in ("turn", "file_write") or request.tool in WRITING
        job = (self._writes if is_write else self._reads).submit(work)
        if is_write and (writer := scope or request.caller.speaker(self._home)):
            self._latest_write[writer.owner] = job
        if is_write or request.op in ("session", "author"):
            self._unfinished = [*(one for one in self._unfinished if not one.done()), job]

    def finish(self) -> None:
        """Wait for what must not be lost. Nothing else is worth keeping the process for."""
        while not all(job.done() for job in self._unfinished):
            wait(self._unfinished)

    def _serve(self, request: Request, scope: Scope | None, answer: SendAnswer) -> None:
        try:
            answer(result=getattr(self, f"_{request.op}")(request, scope, answer))
        except Exception as error:
            answer(error=self._log_failure(request.op, error))

    def _session(self, request: Request, scope: Scope | None, _: SendAnswer) -> None:
        if request.caller.session_id and (host := request.caller.host(self._home)):
            self._workspace().history.note_session(request.caller.session_id, host)
        if request.op == "session" and request.caller.user_id:
            self._try_step("sharing", self._stop_sharing)
        self._has_new_messages.set()

    def _author(self, request: Request, scope: Scope | None, _: SendAnswer) -> None:
        if request.caller.is_guest and (host := request.caller.host(self._home)):
            self._workspace().history.leave_out(request.said, host)

    def _turn(self, request: Request, scope: Scope | None, answer: SendAnswer) -> None:
        self._try_step("history", partial(self._author, request, scope, answer))
        # A session can change its id in the middle of a turn.
        self._try_step("session", partial(self._session, request, scope, answer))
        try:
            self._extract(request, request.said)
        finally:
            self._try_step("mirror", partial(self._mirror, scope))

    def _file_write(self, request: Request, scope: Scope | None, _: SendAnswer) -> None:
        if scope:
            self._workspace().files.follow_report("" if request.is_filed else request.entry, request.old_text, scope)
        if not request.is_in_turn:
            self._mirror(scope)

    def _tool(self, request: Request, scope: Scope | None, _: SendAnswer) -> dict[str, Any]:
        tools = Tools(self._workspace(), scope, request.at or now(), request.caller.platform)
        if request.tool in WRITING:
            self._try_step("turn", partial(self._extract, request, request.said))
        else:
            self._catch_up(scope, time.time() + _TOOL_WAIT_SECONDS)
        if request.tool == "memsys_search_sessions":
            self._try_step("history", partial(self._workspace().history.update, _MESSAGES_AT_ONCE))
        try:
            return tools.call(request.tool, request.arguments)
        except (InvalidInputError, NotFoundError) as mistake:  # the model's, and no failure of the provider
            return {"error": str(mistake)}

    def _prefetch(self, request: Request, scope: Scope | None, answer: SendAnswer) -> str:
        own, speaker = _clipped(own_words(request.query)), request.caller.speaker(self._home)
        query = own or _clipped(without_recalled(request.query))
        if not (query and (scope or speaker)):
            return ""
        # The plug-in falls back on the latest rough answer if the final one is late.
        answer(result=self._by_keywords(query, scope), rough=True)
        # Slow models may delay one reply, but not every reply.
        wait_until = 0 if self._is_slow and not self._is_warm.is_set() else request.wait_until
        self._catch_up(scope or speaker, wait_until)
        if not self._is_warm.is_set():
            self._is_slow = True
            return self._by_keywords(query, scope)
        if speaker and self._workspace().memory.asks_to_forget(own, speaker):
            answer(result=UNFINISHED, rough=True)
            self._latest_write[speaker.owner] = job = self._writes.submit(self._obey, request)
            if wait([job], max(wait_until + _FORGET_WAIT_SECONDS - time.time(), 0)).not_done:
                return UNFINISHED
            job.result()
        if note := self._turns.take_note(speaker) if speaker else "":
            answer(result=note, rough=True)
        return "\n".join(filter(None, (note, self._needed(query, scope))))

    def _obey(self, request: Request) -> None:
        """A request to forget is read before the reply, which can then say what came of it."""
        self._extract(request, request.query)
        self._try_step("mirror", self._workspace().reconcile)

    def _needed(self, query: str, scope: Scope | None) -> str:
        workspace = self._workspace()
        hits = workspace.memory.needed(query, scope, at=local_now()) if scope else []
        if hits:
            self._writes.submit(self._try_step, "mirror", partial(workspace.files.note_use, [hit.text for hit in hits]))
        return self._block(hits)

    def _by_keywords(self, query: str, scope: Scope | None) -> str:
        block = self._block(self._workspace().memory.recall_by_keywords(query, scope) if scope else [])
        return block and DEGRADED + block

    def _block(self, hits: list[Hit]) -> str:
        return render(hits, now(), _CONTEXT_TOKENS, self._workspace().memory.config.context)

    def _catch_up(self, scope: Scope | None, until: float) -> None:
        """Wait for the models, the owner's queued writes and any edit of the files, while time allows."""
        jobs = [self._start, self._latest_write.get(scope.owner, self._start) if scope else self._start]
        with self._logging_failure("mirror"):
            workspace = self._workspace()
            if workspace.files.is_behind() or (scope and workspace.tracker.is_behind(scope.owner)):
                jobs.append(self._writes.submit(self._try_step, "mirror", workspace.reconcile))
        if self._start.done() and not self._is_warm.is_set():
            self._writes.submit(self._try_step, "start", self._warm_up)
        wait(jobs, max(until - time.time(), 0))

    def _extract(self, request: Request, said: str) -> None:
        if speaker := request.caller.speaker(self._home):
            self._turns.read(request.turn, said, request.replied, speaker, request.at)

    def _mirror(self, scope: Scope | None) -> None:
        self._workspace().reconcile()
        if scope:
            for target in TARGETS:
                if self._workspace().files.make_room_as(scope, target):
                    self._workspace().note_memories(scope)

    def _stop_sharing(self) -> None:
        """It is logged as a failure, because sessions that have begun go on sharing until Hermes restarts."""
        with self._sharing_lock:
            if closed := sharing.close(self._home):
                note_failure(self._home, "sharing", f"turned off {closed}; restart Hermes")

    def _warm_up(self) -> None:
        if not self._is_warm.is_set():
            memory = self._workspace().memory
            # Keywords first, because loading a model holds up every other thread for a while.
            memory.recall_by_keywords("warm up", local_scope(self._home))
            memory.warm_up()
            self._is_warm.set()

    def _keep_importing(self) -> None:
        self._is_warm.wait()
        while True:
            self._has_new_messages.clear()
            with self._logging_failure("history"):
                while self._workspace().history.update(_MESSAGES_AT_ONCE) == _MESSAGES_AT_ONCE:
                    wait(self._unfinished)  # turns go before a backlog
            self._has_new_messages.wait(_IDLE_SECONDS)

    def _poll(self) -> None:
        """Follow what other programs do, since Hermes reads its files before it tells a provider of a session."""
        self._start.result()
        paired: set[str] = set()
        while True:
            pause = _RETRY_SECONDS
            with self._logging_failure("mirror"):
                if paired != (paired := sharing.paired(self._home)):
                    self._stop_sharing()
                if self._workspace().tracker.is_behind():
                    self._writes.submit(self._workspace().reconcile).result()
                if self._workspace().memory.erase_withdrawn():
                    self._writes.submit(self._workspace().reconcile).result()
                pause = _POLL_SECONDS
            time.sleep(pause)

    def _workspace(self) -> Workspace:
        """Opened on demand, so that a store which comes back is used again."""
        with self._opening:
            try:
                self._opened = self._opened or Workspace(self._home)
            except InvalidInputError as error:  # about the set-up, so safe to log
                raise StoreError(str(error)) from None
            return self._opened

    def _try_step(self, step: str, work: Callable[[], object]) -> None:
        with self._logging_failure(step):
            work()

    @contextmanager
    def _logging_failure(self, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._log_failure(step, error)

    def _log_failure(self, step: str, error: Exception) -> str:
        """Only messages that cannot quote a text are kept. Of any other error, its kind and place."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"
        if isinstance(error, StoreError | ModelError):
            cause = str(error)
        elif isinstance(error, OSError) and error.strerror:
            cause += f": {error.strerror}"
        note_failure(self._home, step, cause)
        return cause


def _clipped(message: str) -> str:
    """The question or request is usually before or after what was pasted."""
    half = _LONGEST_QUERY // 2
    return message if len(message) <= _LONGEST_QUERY else f"{message[:half]}\n{message[-half:]}"
