"""The record of a replay: each call made to a system, and what came back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from memsys.core.records import Scope
from memsys.harness.cases.model import Story

Purpose = Literal["answer", "ranking", "echo", "lost", "context"]

ANSWER_K = 5
RANKING_K = 10
ECHO_K = 50
UNSUPPORTED = "unsupported"
"""The status of a `correct` or `forget` that the system says it cannot do."""


@dataclass(frozen=True, slots=True)
class Ask:
    """A call to `recall` or `context`. It uses the text of the step that it names, so the record holds no secret."""

    purpose: Purpose
    step: str
    position: int
    """How many steps of the story came before it."""
    scope: Scope
    at: datetime

    @property
    def k(self) -> int:
        return {"ranking": RANKING_K, "echo": ECHO_K}.get(self.purpose, ANSWER_K)

    @property
    def min_score(self) -> float | None:
        return None if self.purpose in ("answer", "context") else 0.0


@dataclass(frozen=True, slots=True)
class Returned:
    """One hit."""

    id: str | None
    text: str
    """With canaries masked."""
    writes: tuple[str, ...]
    """The writes that it stands for; none if it could not be mapped."""
    shows: tuple[str, ...]
    """The writes whose canary, or whole text, it holds."""
    conflicts_with: tuple[str, ...] = ()
    score: float | None = None
    signals: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Recalled:
    ask: Ask
    hits: tuple[Returned, ...] = ()
    error: str | None = None
    ms: float = 0.0
    fragments: tuple[int, ...] = ()
    """For a context: the places, in the query's `must` and then `must_not`, of the fragments that it holds."""
    memories: int = 0
    """For a context: how many it shows."""


@dataclass(frozen=True, slots=True)
class Written:
    """A call to `remember`, `correct` or `forget`; or one message's share of a call to `extract`."""

    position: int
    id: str | None = None
    status: str | None = None
    reason: str | None = None
    error: str | None = None
    ms: float = 0.0
    more_ids: tuple[str, ...] = ()
    redacted: bool = False

    @property
    def ids(self) -> tuple[str, ...]:
        return () if self.id is None else (self.id, *self.more_ids)


@dataclass
class Transcript:
    """All that happened in one story."""

    writes: list[Written] = field(default_factory=list)
    recalls: list[Recalled] = field(default_factory=list)
    setup_errors: list[str] = field(default_factory=list)
    """Failures in opening, padding or closing the system."""
    model_calls: int | None = None

    @property
    def unsupported(self) -> set[int]:
        """The positions of the steps that the system said it cannot do."""
        return {call.position for call in self.writes if call.status == UNSUPPORTED}

    @property
    def errors(self) -> list[str]:
        return [
            *self.setup_errors,
            *(f"step {call.position + 1}: {call.error}" for call in self.writes if call.error),
            *(f"{call.ask.purpose} {call.ask.step}: {call.error}" for call in self.recalls if call.error),
        ]


Played = Sequence[tuple[Story, Transcript]]
"""The first play of every story, then the second, and so on."""
