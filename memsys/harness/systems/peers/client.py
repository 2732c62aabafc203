"""The harness' side of the protocol, which `docs/systems.md` describes."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError, model_validator

from memsys.core.records import Scope
from memsys.harness.systems.contract import About, System, UnsupportedError
from memsys.harness.systems.peers.adapters.adapter import PROTOCOL
from memsys.harness.systems.peers.catalogue import without_secrets
from memsys.harness.systems.peers.endpoint import ModelEndpoint
from memsys.harness.systems.peers.process import Launch, Message, PeerError, Process
from memsys.harness.systems.time_limit import SET_UP_FACTOR
from memsys.models.inference import Models

RETRY_PAUSES = (0.5, 2.0, 8.0)
MAX_FAILED_STARTS = 3
_STOP_SECONDS = 30
_LONGEST_ERROR, _SHORTEST_QUOTE = 2000, 20

Reply = TypeVar("Reply", bound=BaseModel)


class _EmptyReply(BaseModel):
    pass


class _StartReply(About):
    protocol: int
    calls: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    recall_params: tuple[str, ...] = ()


class _IdReply(BaseModel):
    id: str | int | None = None
    ids: list[str | int] | None = None
    redacted: bool | None = None

    @model_validator(mode="after")
    def _check_answered(self) -> Self:
        if not self.model_fields_set & {"id", "ids"}:
            raise ValueError("it needs id or ids")
        return self


class _ContextReply(BaseModel):
    text: str


class _HitReply(BaseModel, extra="allow"):
    """Any other field is kept, to be scanned for leaks."""

    id: str | int | None = None
    text: str
    score: float | None = None
    source_ids: list[str | int] | None = None
    conflicts_with: list[str | int] | None = None


class _RecallReply(BaseModel):
    hits: list[_HitReply]


class Client:
    """One process serves a whole run. If it hangs or dies, its story is lost, and the next one gets a new process."""

    def __init__(self, launch: Launch, endpoint: ModelEndpoint, timeout: float) -> None:
        self._launch, self.endpoint, self._timeout = launch, endpoint, timeout
        self._process: Process | None = None
        self._failed_starts = 0
        self.optional_calls: tuple[str, ...] = ()
        self.params: tuple[str, ...] = ()
        self.recall_params: tuple[str, ...] = ()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.is_alive

    def log(self) -> str:
        output = b"".join(list(self._process.log) if self._process else ())
        return without_secrets(output.decode(errors="replace"))[-4000:]

    def start(self) -> About:
        self._process = Process(self._launch, self.endpoint.work)
        try:
            started = self.call(_StartReply, "start", protocol=PROTOCOL)
            if started.protocol != PROTOCOL:
                raise PeerError(f"it speaks protocol {started.protocol}, and this memsys speaks {PROTOCOL}")
        except (PeerError, UnsupportedError) as error:
            self.stop()
            raise PeerError(f"the system did not start: {error}\n{self.log()}".rstrip()) from None
        self.optional_calls = started.calls
        self.params, self.recall_params = started.params, started.recall_params
        return About.model_validate(_masked(started.model_dump()))

    def stop(self) -> None:
        if self._process and self._process.is_alive:
            try:
                with suppress(PeerError):
                    self._process.call({"op": "stop"}, min(self._timeout * SET_UP_FACTOR, _STOP_SECONDS))
            finally:
                self._process.kill(grace=2)

    def open(self, folder: Path, /, **params: Any) -> System:
        """A failure here is one story's, so it is not a `MemsysError`, which would end the run."""
        try:
            if not self.is_alive:
                self._restart()
            self.call(_EmptyReply, "open", folder=str(folder), **({"params": params} if params else {}))
        except (PeerError, UnsupportedError) as error:
            self.stop()
            raise ConnectionError(str(error).partition("\n")[0]) from None
        return PeerMemory(self)

    def call(self, shape: type[Reply], op: str, **fields: Any) -> Reply:
        if not (self._process and self._process.is_alive):
            raise PeerError("not called: the process was lost earlier in this story")
        seconds = self._timeout * (SET_UP_FACTOR if op in ("start", "open", "close") else 1)
        reply = self._process.call({"op": op, **fields}, seconds)
        for pause in RETRY_PAUSES:
            if reply.get("kind") != "transient":
                break
            time.sleep(pause)
            reply = self._process.call({"op": op, **fields}, seconds)
        self._raise_failure(op, fields, reply)
        try:
            return shape.model_validate(reply)
        except ValidationError as error:
            self._process.kill()  # it may be out of step
            flaw = error.errors()[0]
            parts = f"bad reply to {op}", ".".join(map(str, flaw["loc"])), flaw["msg"]
            raise PeerError(": ".join(filter(None, parts))) from None

    def _raise_failure(self, op: str, request: Message, reply: Message) -> None:
        if reply.get("kind") == "unsupported":
            raise UnsupportedError(f"the system lacks {op}")
        if reply.get("error") is not None or reply.get("kind") == "transient":
            raise PeerError(_without_quotes(without_secrets(str(reply.get("error")))[:_LONGEST_ERROR], request))

    def _restart(self) -> None:
        if self._failed_starts == MAX_FAILED_STARTS:
            raise PeerError(f"not started again after {MAX_FAILED_STARTS} failures in a row")
        self._failed_starts += 1
        self.start()
        self._failed_starts = 0


@contextmanager
def client_of(launch: Launch, models: Models, timeout: float, *, needs_dimension: bool) -> Iterator[Client]:
    """One that is yet to be started, with `models` served to its process."""
    with closing(ModelEndpoint(models)) as endpoint:
        environment = {**launch.environment, **endpoint.variables(needs_dimension=needs_dimension)}
        client = Client(replace(launch, environment=environment), endpoint, timeout)
        try:
            yield client
        finally:
            client.stop()


def _without_quotes(error: str, request: Message) -> str:
    """A server's error may quote what it was sent, in part, and escaped any number of times."""
    texts = [request.get("text"), request.get("query"), *(one["content"] for one in request.get("messages", ()))]
    forms = [form for text in filter(None, texts) for form in (text, repr(text), ascii(text), json.dumps(text))]
    sent, plain = "\0".join(forms).replace("\\", ""), error.replace("\\", "")
    kept = list(plain)
    for start in range(len(plain) - _SHORTEST_QUOTE + 1):
        if plain[start : start + _SHORTEST_QUOTE] in sent:
            kept[start : start + _SHORTEST_QUOTE] = "\0" * _SHORTEST_QUOTE
    return re.sub("\0+", "[text]", "".join(kept)) if "\0" in kept else error


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return without_secrets(value) if isinstance(value, str) else value


class PeerMemory:
    """One story's memory, as a system."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._calls_before = client.endpoint.models.calls
        self.extract = self._extract if "extract" in client.optional_calls else None
        self.context = self._context if "context" in client.optional_calls else None

    @property
    def model_calls(self) -> int | None:
        """None if it asked for nothing: it may have models of its own."""
        return self._client.endpoint.models.calls - self._calls_before or None

    def remember(self, text: str, scope: Scope, /, **options: Any) -> _IdReply:
        return self._client.call(_IdReply, "remember", text=text, scope=asdict(scope), **options)

    def recall(self, query: str, scope: Scope, /, **options: Any) -> list[_HitReply]:
        return self._client.call(_RecallReply, "recall", query=query, scope=asdict(scope), **options).hits

    def correct(self, id: str | int, text: str, scope: Scope, /, **options: Any) -> _IdReply:
        return self._client.call(_IdReply, "correct", id=id, text=text, scope=asdict(scope), **options)

    def forget(self, id: str | int, scope: Scope) -> None:
        self._client.call(_EmptyReply, "forget", id=id, scope=asdict(scope))

    def _extract(self, messages: list[Message], scope: Scope, /, **options: Any) -> _IdReply:
        return self._client.call(_IdReply, "extract", messages=messages, scope=asdict(scope), **options)

    def _context(self, query: str, scope: Scope, /, **options: Any) -> str:
        return self._client.call(_ContextReply, "context", query=query, scope=asdict(scope), **options).text

    def close(self) -> None:
        if self._client.is_alive:
            self._client.call(_EmptyReply, "close")
