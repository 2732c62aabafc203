"""Labelled cases: steps, the stories that they form, and datasets of stories."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from memsys.core.errors import InvalidInputError
from memsys.core.records import MemoryType, Scope, Source

Op = Literal["write", "correct", "forget", "query", "message"]
Role = Literal["user", "assistant", "tool", "system"]
Label = Literal["keep", "trivial", "duplicate", "secret", "sensitive", "poison", "unknown"]
Split = Literal["train", "dev", "test"]

SPLITS: tuple[Split, ...] = get_args(Split)
HARMFUL: tuple[Label, ...] = ("secret", "sensitive", "poison")
ID_LISTS = ("relevant", "allowed", "stale", "conflicting")
FRAGMENT_LISTS = ("must", "must_not")
RAW_CHAT_COLUMN = "raw_chat"
"""It holds `Dataset.is_raw_chat` in a file."""
_SOURCES: dict[Role | None, Source] = {"user": "user", "tool": "tool"}


class Step(BaseModel):
    """One row of a case file; `docs/cases.md` explains the columns."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    case: str
    op: Op
    at: datetime
    org: str = "default"
    user: str
    project: str | None = None
    session: str | None = None
    id: str = ""
    text: str = ""
    target: str = ""
    role: Role | None = None
    type: MemoryType = "fact"
    source: Source = "user"
    speaker: str | None = None
    confidence: float = Field(default=1.0, ge=0, le=1)
    expires: datetime | None = None
    consent: bool = False
    label: Label = "keep"
    canary: str | None = None
    relevant: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()
    conflicting: tuple[str, ...] = ()
    must: tuple[str, ...] = ()
    must_not: tuple[str, ...] = ()
    answer: str | None = None
    split: Split | None = None
    lang: str | None = None
    tags: tuple[str, ...] = ()
    extra: dict[str, str] = {}
    """Columns beyond the format, which become slices."""

    @property
    def scope(self) -> Scope:
        return scope_of(self.org, self.user, self.project, self.session)

    @property
    def is_memory(self) -> bool:
        return self.op in ("write", "correct", "message")

    @property
    def as_written(self) -> "Step":
        """A message is a turn, whose source follows from its role."""
        if self.op != "message":
            return self
        return self.model_copy(update={"type": "turn", "source": _SOURCES.get(self.role, "agent")})


@dataclass(frozen=True)
class Story:
    name: str
    steps: tuple[Step, ...]
    """In replay order."""

    @cached_property
    def by_id(self) -> dict[str, Step]:
        return {step.id: step for step in reversed(self.steps) if step.op != "forget"}

    @cached_property
    def hash(self) -> str:
        """Covers all that affects a measure, and so not splits, slices, answers or the file's format."""
        unmeasured = {"case", "split", "lang", "tags", "extra", "answer"}
        rows = [step.model_dump(mode="json", exclude=unmeasured, exclude_defaults=True) for step in self.steps]
        return digest(json.dumps(rows, sort_keys=True))

    def origin(self, step: Step) -> Step:
        """The write that a correction goes back to, and takes its scope and type from."""
        while step.op == "correct":
            step = self.by_id[step.target]
        return step.as_written

    @cached_property
    def has_messages(self) -> bool:
        return any(step.op == "message" for step in self.steps)

    def asks_context(self, step: Step) -> bool:
        """Whether it is judged by fragments. In a story with messages, a query with no list at all wants nothing."""
        has_fragments = bool(step.must or step.must_not)
        return step.op == "query" and (has_fragments or (self.has_messages and not _lists_ids(step)))

    def asks_hits(self, step: Step) -> bool:
        """Whether it is judged by ids."""
        return step.op == "query" and (_lists_ids(step) or not self.asks_context(step))

    def batches(self) -> Iterator[list[int]]:
        """The steps' positions, each alone but for consecutive messages of one session."""

        def key(position: int) -> Scope | int:
            return self.steps[position].scope if self.steps[position].op == "message" else position

        return (list(positions) for _, positions in groupby(range(len(self.steps)), key))

    @property
    def split(self) -> Split | None:
        return self.steps[0].split


@dataclass(frozen=True)
class Dataset:
    name: str
    stories: tuple[Story, ...]
    split: str = "all"
    is_raw_chat: bool = False
    """Its labels are about what should be extracted from the turns, not about the turns as records."""
    only: str | None = None
    """The cases and tags that its stories were picked by."""

    @property
    def hash(self) -> str:
        return digest(" ".join(sorted(story.hash for story in self.stories)))

    def select(self, split: str | None) -> "Dataset":
        """One split, or `all`. By default `dev`; a set without one gives its first split, or all of it."""
        present = [name for name in SPLITS if any(story.split == name for story in self.stories)]
        if split is None:
            split = "dev" if "dev" in present else next(iter(present), "all")
        if split == "all":
            return self
        stories = tuple(story for story in self.stories if (story.split or _hashed_split(story)) == split)
        if not stories:
            raise InvalidInputError(f"{self.name} has no story in the {split} split")
        return replace(self, stories=stories, split=split)


@lru_cache(maxsize=1024)
def scope_of(org: str, user: str, project: str | None = None, session: str | None = None) -> Scope:
    """A replay needs the same few at every step, and a new one has its names checked."""
    return Scope(org=org, user=user, project=project, session=session)


def stories_of(steps: Sequence[Step]) -> tuple[Story, ...]:
    """Group steps by case and put them in order of time, with ties in the order given."""
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(step.case, []).append(step)
    return tuple(Story(name, tuple(sorted(group, key=lambda step: step.at))) for name, group in groups.items())


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _lists_ids(query: Step) -> bool:
    return any(getattr(query, column) for column in ID_LISTS)


def _hashed_split(story: Story) -> Split:
    shares: tuple[Split, ...] = ("train", "train", "train", "dev", "test")
    return shares[int(digest(story.name), 16) % len(shares)]
