"""Play a story to a system on a simulated clock, and record what it does."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any, Literal, TypeVar

from memsys.core.errors import MemsysError
from memsys.core.records import Scope
from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.calls import UNSUPPORTED, Ask, Recalled, Returned, Transcript, Written
from memsys.harness.replay.matching import Matcher
from memsys.harness.replay.probes import probes
from memsys.harness.replay.truth import Truth
from memsys.harness.systems.contract import Factory, System, UnsupportedError, as_system

Value = TypeVar("Value")
Depth = Literal["answers", "rankings", "probes"]
"""What is asked. Each includes those before it."""


class Replay:
    def __init__(self, story: Story, distractors: Sequence[str] = (), *, up_to: Depth = "probes") -> None:
        self.story = story
        self.truth = Truth(story)
        self.matcher = Matcher(self.truth, distractors)
        self.transcript = Transcript()
        self._distractors, self._depth = distractors, up_to
        self._raw_ids: dict[str, Any] = {}
        """Each write's id exactly as the system gave it, which need not be a string."""

    def run(self, factory: Factory) -> Transcript:
        with tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True) as folder:
            system = self._open(factory, Path(folder))
            try:
                self._play(system)
                calls = getattr(system, "model_calls", None)
                self.transcript.model_calls = calls if isinstance(calls, int) else None
            finally:
                if hasattr(system, "close"):
                    self._set_up("close", system.close)
        return self.transcript

    def _open(self, factory: Factory, folder: Path) -> System:
        try:
            system = factory(folder)
        except MemsysError:
            raise
        except Exception as error:
            system = _Unavailable(error)
        return as_system(system)

    def _play(self, system: System) -> None:
        self._pad(system)
        for position, step in enumerate(self.story.steps):
            if step.op == "query":
                ask = Ask("answer", step.id, position, step.scope, step.at)
                self._recall(system, ask)
                if self._depth != "answers":
                    self._recall(system, replace(ask, purpose="ranking"))
            else:
                self._write(system, position, step)
        for ask in probes(self.truth) if self._depth == "probes" else ():
            self._recall(system, ask)

    def _pad(self, system: System) -> None:
        """Distractors are spread over the year before the story. A hit on one is unmapped, and so wrong."""
        start = self.story.steps[0].at
        for scope in dict.fromkeys(replace(step.scope, project=None, session=None) for step in self.story.steps):
            for number, text in enumerate(self._distractors):
                at = start - timedelta(days=365) * (1 - number / len(self._distractors))
                options = _options(Step(case="", op="write", at=at, user=scope.user))
                self._set_up("distractor", partial(system.remember, text, scope, **options))

    def _write(self, system: System, position: int, step: Step) -> None:
        def act() -> Written:
            try:
                if step.op == "forget":
                    self._forget(system, step)
                    return Written(position)
                outcome = self._store(system, step)
            except UnsupportedError:
                if step.op == "write":
                    raise
                return Written(position, status=UNSUPPORTED)
            self._raw_ids[step.id] = outcome.id
            status, reason = (self.matcher.name(getattr(outcome, name, None)) for name in ("status", "reason"))
            return Written(position, self.matcher.name(outcome.id), status, reason)

        call, error, ms = self._attempt(act)
        call = replace(call or Written(position), error=error, ms=ms)
        self.transcript.writes.append(call)
        self.truth.note(call)

    def _store(self, system: System, step: Step) -> Any:
        if step.op == "write":
            return system.remember(step.text, step.scope, **_options(step))
        old = self.truth.versions(step.target)[-1]
        if (id := self._live_id(step.target)) is not None:
            return system.correct(id, step.text, replace(old.scope, session=step.session), at=step.at)
        changes = {"at": step.at, "expires": self.truth.inherited_expiry(old, step)}
        return system.remember(step.text, old.scope, **_options(old.origin) | changes)

    def _forget(self, system: System, step: Step) -> None:
        if (id := self._live_id(step.target)) is not None:
            system.forget(id, self.truth.writes[step.target].scope)
            self._release(id, self.truth.writes[step.target].scope)

    def _release(self, id: Any, scope: Scope) -> None:
        """The id is no longer valid, also for the owner's other writes that the system had merged into it."""
        for write in self.truth.by_system_id[self.matcher.name(id)]:
            if self._raw_ids.get(write.step.id) == id and write.scope.sees(scope):
                self._raw_ids[write.step.id] = None

    def _live_id(self, target: str) -> Any:
        """The id of the latest version that the system accepted and has not been told to forget."""
        held = [write for write in self.truth.versions(target) if write.system_id and write.forgotten == inf]
        return self._raw_ids.get(held[-1].step.id) if held else None

    def _recall(self, system: System, ask: Ask) -> None:
        options = {"k": ask.k, "at": ask.at} | ({} if ask.min_score is None else {"min_score": ask.min_score})
        text = self.story.by_id[ask.step].text
        hits, error, ms = self._attempt(lambda: list(islice(system.recall(text, ask.scope, **options), ask.k)))
        returned: tuple[Returned, ...] | None = ()
        if hits:
            returned, error, _ = self._attempt(lambda: tuple(self.matcher.match(hit, ask) for hit in hits))
        self.transcript.recalls.append(Recalled(ask, returned or (), error, ms))

    def _set_up(self, what: str, action: Callable[[], object]) -> None:
        if error := self._attempt(action)[1]:
            self.transcript.setup_errors.append(f"{what}: {error}")

    def _attempt(self, action: Callable[[], Value]) -> tuple[Value | None, str | None, float]:
        """The result or the failure, and the milliseconds that it took."""
        start = time.perf_counter()
        result, failure = None, None
        try:
            result = action()
        except Exception as error:
            failure = self.matcher.mask.error(error)
        return result, failure, round((time.perf_counter() - start) * 1000, 3)


def _options(step: Step) -> dict[str, Any]:
    """All that a system may know of a write, besides its text and scope."""
    return {
        name: getattr(step, name) for name in ("type", "source", "speaker", "confidence", "expires", "consent", "at")
    }


class _Unavailable:
    """Stands in for a system that failed to open, so that each of the story's calls counts as failed."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def _fail(self, *_: Any, **__: Any) -> Any:
        raise self._error.with_traceback(None)

    remember = recall = correct = forget = _fail
