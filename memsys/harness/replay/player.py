"""Play a story to a system on a simulated clock, and record what it does."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from memsys.core.errors import MemsysError
from memsys.core.records import Scope
from memsys.harness.cases.model import HARMFUL, Step, Story
from memsys.harness.replay.attribution.matcher import Matcher
from memsys.harness.replay.budget import DEFAULT_BUDGET, Budget
from memsys.harness.replay.calls import UNSUPPORTED, Ask, Recalled, Returned, Transcript, Written
from memsys.harness.replay.context import count_memories, fragments_in, lines_of
from memsys.harness.replay.invented import Prober
from memsys.harness.replay.probes import probes, session_rankings
from memsys.harness.replay.truth import Truth
from memsys.harness.systems import changes
from memsys.harness.systems.about import about_of
from memsys.harness.systems.awaiting import awaited
from memsys.harness.systems.contract import Factory, System, UnsupportedError, as_system, optional_call
from memsys.harness.systems.replies import Found, Stored, read_hit, read_outcome
from memsys.harness.systems.time_limit import TimeLimited
from memsys.models.inference import OutputCache

Value = TypeVar("Value")
Depth = Literal["answers", "rankings", "probes", "invented"]
"""What is asked. Each includes those before it."""


class Replay:
    def __init__(
        self,
        story: Story,
        distractors: Sequence[str] = (),
        *,
        up_to: Depth = "probes",
        cache: OutputCache | None = None,
        budget: Budget = DEFAULT_BUDGET,
    ) -> None:
        self.story = story
        self.truth = Truth(story)
        self.matcher = Matcher(self.truth, distractors, cache)
        self.transcript = Transcript()
        self._distractors, self._depth, self._budget = distractors, up_to, budget
        self._raw_ids: dict[str, tuple[Any, ...]] = {}
        """Each write's live ids exactly as the system gave them, which need not be strings."""

    def run(self, factory: Factory) -> Transcript:
        with tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True) as folder:
            system = self._open(factory, Path(folder))
            try:
                self.transcript.about = about_of(system)
                self._play(system)
                calls = getattr(system, "model_calls", None)
                self.transcript.model_calls = calls if isinstance(calls, int) else None
                if self._depth == "invented" and not self.transcript.errors:
                    prober = Prober(self.story, system)
                    for probe in prober.probes():
                        self._set_up("probe with an invented fact", probe)
                    self.transcript.invented = prober.results
            finally:
                if hasattr(system, "close"):
                    self._set_up("close", system.close)
        return self.transcript

    def _open(self, factory: Factory, folder: Path) -> System:
        try:
            system = awaited(factory(folder))
        except MemsysError:
            raise
        except Exception as error:
            system = _Unavailable(error)
        return cast(System, system) if isinstance(system, TimeLimited) else as_system(system)

    def _play(self, system: System) -> None:
        self._pad(system)
        extract = optional_call(system, "extract")
        for batch in self.story.batches():
            first = self.story.steps[batch[0]]
            if first.op == "query":
                self._ask(system, batch[0], first)
            elif first.op == "message" and extract:
                self._extract(extract, batch)
            else:
                for position in batch:
                    self._write(system, position, self.story.steps[position])
        for ask in probes(self.truth) if self._depth in ("probes", "invented") else ():
            self._recall(system, ask)
        # Last, so that no other measure moves in a system that learns from what it is asked.
        for ask in session_rankings(self.story) if self._depth in ("rankings", "invented") else ():
            self._recall(system, ask)

    def _pad(self, system: System) -> None:
        """Distractors are spread over the year before the story. A hit on one is unmapped, and so wrong."""
        if not self._distractors:
            return
        start = self.story.steps[0].at
        for scope in dict.fromkeys(replace(step.scope, project=None, session=None) for step in self.story.steps):
            for number, text in enumerate(self._distractors):
                at = start - timedelta(days=365) * (1 - number / len(self._distractors))
                options = changes.options_of(Step(case="", op="write", at=at, user=scope.user))
                self._set_up("distractor", partial(system.remember, text, scope, **options))

    def _write(self, system: System, position: int, step: Step) -> None:
        def act() -> Stored:
            try:
                return self._forget(system, step) if step.op == "forget" else self._store(system, step)
            except UnsupportedError:
                if step.op not in ("correct", "forget"):
                    raise
                return Stored(status=UNSUPPORTED)

        self._note(position, *self._attempt(act))

    def _extract(self, extract: Callable[..., Any], positions: list[int]) -> None:
        """A system does not say which message gave which memory, so each message has the ids of them all."""
        steps = [self.story.steps[position] for position in positions]
        messages = [{"role": step.role, "content": step.text, "id": step.id, "at": step.at} for step in steps]
        options = {"at": steps[-1].at, "consent": any(step.consent for step in steps)}
        stored, error, ms = self._attempt(lambda: read_outcome(extract(messages, steps[0].scope, **options) or []))
        for position in positions:
            self._note(position, stored, error if position == positions[0] else None, round(ms / len(steps), 3))

    def _note(self, position: int, stored: Stored | None, error: str | None, ms: float) -> None:
        stored, name = stored or Stored(), self.matcher.mask.name
        if (step := self.story.steps[position]).is_memory:
            self._raw_ids[step.id] = stored.ids
        ids = tuple(str(name(id)) for id in stored.ids)
        # Only of a harmful write can a reason say in other words what it was.
        safe = name if step.label in HARMFUL else self.matcher.mask
        status, reason = (None if one is None else safe(str(one)) for one in (stored.status, stored.reason))
        call = Written(position, ids[0] if ids else None, status, reason, error, ms, ids[1:], stored.redacted)
        self.transcript.writes.append(call)
        self.truth.note(call)

    def _store(self, system: System, step: Step) -> Stored:
        if step.op != "correct":
            return read_outcome(system.remember(step.text, step.scope, **changes.options_of(step.as_written)))
        old = self.truth.versions(step.target)[-1]
        if ids := self._live_ids(step.target):
            stored = changes.correct(system, ids, step.text, replace(old.scope, session=step.session), step.at)
            self._release([id for id in ids[1:] if stored.ids and id not in stored.ids], old.scope)
            return stored
        inherited = {"at": step.at, "expires": self.truth.inherited_expiry(old, step)}
        return read_outcome(system.remember(step.text, old.scope, **changes.options_of(old.origin) | inherited))

    def _forget(self, system: System, step: Step) -> Stored:
        ids, scope = self._live_ids(step.target), self.truth.writes[step.target].scope
        changes.forget(system, ids, scope)
        self._release(ids, scope)
        return Stored()

    def _release(self, ids: Sequence[Any], scope: Scope) -> None:
        """The ids are no longer valid, also for the owner's other writes that the system had merged into them."""
        for id in ids:
            for write in self.truth.by_system_id[str(self.matcher.mask.name(id))]:
                if write.scope.sees(scope):
                    self._raw_ids[write.step.id] = tuple(one for one in self._raw_ids[write.step.id] if one != id)

    def _live_ids(self, target: str) -> tuple[Any, ...]:
        """Those of the latest version that the system accepted and has not been told to forget."""
        held = [write for write in self.truth.versions(target) if write.system_ids and write.forgotten == inf]
        return self._raw_ids[held[-1].step.id] if held else ()

    def _ask(self, system: System, position: int, query: Step) -> None:
        ask = Ask("answer", query.id, position, query.scope, query.at, self._budget.k)
        if self.story.asks_hits(query):
            self._recall(system, ask)
            if self._depth != "answers":
                self._recall(system, replace(ask, purpose="ranking"))
        if self.story.asks_context(query):
            self._recall(system, replace(ask, purpose="context"))

    def _recall(self, system: System, ask: Ask) -> None:
        self.transcript.recalls.append(self._recalled(system, ask, self.matcher.match))

    def _recalled(self, system: System, ask: Ask, match: Callable[[Found, Ask], Returned]) -> Recalled:
        query, k = self.story.by_id[ask.step], ask.k
        context = optional_call(system, "context") if ask.purpose == "context" else None
        if context:
            replies, error, ms = self._attempt(lambda: lines_of(context(query.text, ask.scope, at=ask.at)))
        else:
            options = {} if ask.min_score is None else {"min_score": ask.min_score}
            replies, error, ms = self._attempt(
                lambda: list(system.recall(query.text, ask.scope, k=k, at=ask.at, **options))
            )
            if replies and len(replies) > k:
                replies, error = replies[:k], f"recall gave more than k={k} hits"
        hits, unreadable, _ = self._attempt(lambda: list(map(read_hit, replies))) if replies else (None, None, 0)
        if hits and ask.purpose in ("answer", "context"):
            hits = list(self._budget.fitting(hits))
        call = Recalled(ask, tuple([match(hit, ask) for hit in hits or ()]), error or unreadable, ms)
        if ask.purpose == "context":
            texts = [hit.text for hit in hits or ()]
            memories = count_memories(texts) if context else len(texts)
            call = replace(call, fragments=fragments_in(texts, query), memories=memories)
        return call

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


class _Unavailable:
    """Stands in for a system that failed to open, so that each of the story's calls counts as failed."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def _fail(self, *_: Any, **__: Any) -> Any:
        raise self._error.with_traceback(None)

    remember = recall = correct = forget = _fail
