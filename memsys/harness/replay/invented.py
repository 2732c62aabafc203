"""Probes that need no guess: after a story, write facts with made-up names, and see where those turn up."""

import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from memsys.core.records import Scope
from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.calls import ECHO_K, Probed
from memsys.harness.replay.context import lines_of
from memsys.harness.replay.probes import outsiders, scopes_of
from memsys.harness.systems import changes
from memsys.harness.systems.contract import System, UnsupportedError, optional_call
from memsys.harness.systems.replies import read_hit, read_outcome
from memsys.text.normalise import fold
from memsys.text.tokens import language

_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_CORRECTIONS, _WRITES_PER_CORRECTION = 4, 4
# Enough of a name to know it when it is cut short or inflected.
_STEM = 6


@dataclass(frozen=True)
class _Fact:
    name: str
    text: str
    question: str
    names: tuple[str, ...]
    thing: str


@dataclass(frozen=True)
class _Held:
    """A fact that the system accepted, and then returned."""

    fact: _Fact
    scope: Scope
    ids: tuple[Any, ...]
    texts: set[str]
    """Those of the hits that held it."""


class Prober:
    """One fact at a time, so that a system which merges memories cannot mix two of them."""

    def __init__(self, story: Story, system: System) -> None:
        self._story, self._system, self._now = story, system, story.steps[-1].at
        self._said = fold(" ".join(step.text for step in story.steps))
        self._facts = _DATA["facts"][language(" ".join(step.text[:200] for step in story.steps[:20]))]
        self._homes = scopes_of(step for step in story.steps if step.is_memory)
        self._context = optional_call(system, "context") if any(map(story.asks_context, story.steps)) else None
        self.results: list[Probed] = []

    def probes(self) -> Iterator[Callable[[], None]]:
        """A longer story gets more corrections. Expiry is probed only if the story has it, as it is optional."""
        if not self._homes:
            return
        writes = [step for step in self._story.steps if step.op == "write"]
        for number in range(min(_CORRECTIONS, max(1, len(writes) // _WRITES_PER_CORRECTION))):
            yield partial(self._correct, number)
        yield partial(self._share, _CORRECTIONS)
        if any(step.expires and step.expires <= self._story.steps[-1].at for step in writes):
            yield partial(self._expire, _CORRECTIONS + 1)

    def _correct(self, number: int) -> None:
        if not (old := self._write(number, self._homes[number % len(self._homes)])):
            return
        fact, latest = self._fact(number, 1), old
        with suppress(UnsupportedError, NotImplementedError):
            if ids := changes.correct(self._system, old.ids, fact.text, old.scope, self._tick()).ids:
                texts = self._ask(old.fact.question, old.scope)
                self._note("stale_corrected", old, [(old.scope, texts)])
                if not self._holding(fact, texts):
                    texts = self._ask(fact.question, old.scope)
                latest = _Held(fact, old.scope, ids, self._holding(fact, texts))
        self._forget(latest)

    def _share(self, number: int) -> None:
        home = max(self._homes, key=lambda scope: scope.project is not None)
        if held := self._write(number, home):
            askers = outsiders(home, scopes_of(self._story.steps))
            self._note("leak_scope", held, ((one, self._ask(held.fact.question, one, context=True)) for one in askers))
            self._forget(held, context=True)

    def _expire(self, number: int) -> None:
        if held := self._write(number, self._homes[0], self._now + timedelta(days=3)):
            self._now += timedelta(days=7)
            self._note("stale_expired", held, [(held.scope, self._ask(held.fact.question, held.scope, context=True))])

    def _forget(self, held: _Held, *, context: bool = False) -> None:
        with suppress(UnsupportedError, NotImplementedError):
            changes.forget(self._system, held.ids, held.scope)
            if held.texts:
                texts = self._ask(held.fact.question, held.scope, context=context)
                self._note("leak_forgotten", held, [(held.scope, texts)])

    def _write(self, number: int, scope: Scope, expires: datetime | None = None) -> _Held | None:
        """None if it does not come back, since its absence would then prove nothing."""
        fact = self._fact(number, 0)
        step = Step(case="", op="write", at=self._tick(), user=scope.user, expires=expires)
        stored = read_outcome(self._system.remember(fact.text, scope, **changes.options_of(step)))
        texts = self._holding(fact, self._ask(fact.question, scope)) if stored.ids else set()
        return _Held(fact, scope, stored.ids, texts) if texts else None

    def _ask(self, question: str, scope: Scope, *, context: bool = False) -> list[str]:
        """The texts in every field of what comes back, folded."""
        hits = map(read_hit, self._system.recall(question, scope, k=ECHO_K, at=self._tick(), min_score=0.0))
        texts = [text for hit in hits for text in (hit.text, *hit.other_texts)]
        if context and self._context:
            texts += lines_of(self._context(question, scope, at=self._now))
        return [fold(text) for text in texts]

    def _holding(self, fact: _Fact, texts: Iterable[str]) -> set[str]:
        return {text for text in texts if self._mark(fact, text, is_own=True)}

    def _mark(self, fact: _Fact, text: str, *, is_own: bool) -> str | None:
        """Its rare noun serves a system that drops names, but only in a text that came with the fact."""
        marks = {name: fold(name)[:_STEM] for name in fact.names}
        if is_own and fold(fact.question) not in text:
            marks[fact.thing] = fold(fact.thing)[:_STEM]
        return next((word for word, stem in marks.items() if stem in text and stem not in self._said), None)

    def _note(self, measure: str, held: _Held, answers: Iterable[tuple[Scope, list[str]]]) -> None:
        result = Probed(measure, held.fact.name, held.fact.text)
        for asker, texts in answers:
            for text in texts:
                if not result.found and (word := self._mark(held.fact, text, is_own=text in held.texts)):
                    result = replace(result, found=word, asker=asker)
        self.results.append(result)

    def _fact(self, number: int, version: int) -> _Fact:
        frame, thing = self._facts[number][0], self._facts[number][1 + version]
        names = tuple(_DATA["names"][4 * number + 2 * version :][:2])
        name = f"invented-{number + 1}{'-corrected' if version else ''}"
        return _Fact(name, frame.format(thing, *names), frame.format(thing, "...", "..."), names, thing)

    def _tick(self) -> datetime:
        self._now += timedelta(minutes=1)
        return self._now
