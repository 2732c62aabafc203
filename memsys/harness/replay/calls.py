"""The record of a replay: each call made to a system, and what came back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from memsys.core.records import Scope
from memsys.harness.cases.model import Story
from memsys.harness.systems.contract import About

Purpose = Literal["answer", "ranking", "echo", "lost", "context", "sessions"]
PlacedBy = Literal["id", "text", "meaning"]

ANSWER_K = 5
RANKING_K = 10
ECHO_K = 50
SESSIONS_K = 50
_FIXED_K = {"ranking": RANKING_K, "echo": ECHO_K, "sessions": SESSIONS_K}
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
    answer_k: int = ANSWER_K

    @property
    def k(self) -> int:
        return _FIXED_K.get(self.purpose, self.answer_k)

    @property
    def min_score(self) -> float | None:
        return None if self.purpose in ("answer", "context") else 0.0


@dataclass(frozen=True, slots=True)
class Returned:
    """One hit."""

    id: str | None
    text: str
    """With canaries masked; or all of it, if it may say a harmful write in other words."""
    writes: tuple[str, ...]
    """The writes that it stands for; none if it could not be mapped."""
    shows: tuple[str, ...]
    """The writes whose canary or whole text it holds in any field, and the harmful ones that it rewords."""
    conflicts_with: tuple[str, ...] = ()
    score: float | None = None
    signals: dict[str, float] = field(default_factory=dict)
    placed_by: PlacedBy | None = None
    similarity: float | None = None
    """To the first of its writes, if a model was asked."""
    lead: float | None = None
    """That similarity, less the best of any other write."""
    doubtful: tuple[str, ...] = ()
    """The writes that would be hard faults, but that it may only resemble."""

    @property
    def is_placed(self) -> bool:
        """A distractor is placed, though on no write."""
        return bool(self.writes or self.placed_by)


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


@dataclass(frozen=True, slots=True)
class Probed:
    """An invented fact that was written after the story, found, and then asked for when it should not come back."""

    measure: str
    name: str
    text: str
    found: str | None = None
    """The word of it that came back."""
    asker: Scope | None = None


@dataclass
class Transcript:
    """All that happened in one story."""

    writes: list[Written] = field(default_factory=list)
    recalls: list[Recalled] = field(default_factory=list)
    setup_errors: list[str] = field(default_factory=list)
    """Failures in opening, padding, probing or closing the system."""
    model_calls: int | None = None
    invented: list[Probed] = field(default_factory=list)
    about: About | None = None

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
