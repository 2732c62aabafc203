"""The engine's vocabulary: scopes, records, outcomes and hits."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from memsys.core.errors import InvalidInputError

MemoryType = Literal["preference", "fact", "decision", "summary", "result", "turn"]
Source = Literal["user", "agent", "tool", "web", "attachment"]
Sensitivity = Literal["normal", "sensitive", "restricted"]
State = Literal["active", "superseded", "corrected", "quarantined", "withdrawn"]
Status = Literal["stored", "reinforced", "superseded", "conflicted", "quarantined", "rejected", "withdrawn"]

TYPES: tuple[MemoryType, ...] = get_args(MemoryType)
SOURCES: tuple[Source, ...] = get_args(Source)
SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)
OUTSIDE_SOURCES: tuple[Source, ...] = ("tool", "web", "attachment")

MAX_NAME_CHARS = 256
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
ID_PATTERN = "[A-Za-z0-9_-]{1,64}"
SECRET_MARK = "[secret]"
"""What stands in a text where a secret was cut out."""

Vectors = NDArray[np.float32]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Owner = tuple[str, str]


def check_name(what: str, value: object) -> None:
    """Refuse an identifier that could be mistaken for "any" or that a store cannot hold."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInputError(f"{what} must be a non-empty string, not {value!r}")
    if len(value) > MAX_NAME_CHARS:
        raise InvalidInputError(f"{what} has {len(value)} characters; the limit is {MAX_NAME_CHARS}")
    if _UNSTORABLE.search(value):
        raise InvalidInputError(f"{what} holds a NUL or a lone surrogate")


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """Who acts. Identifiers are exact strings; `session` is provenance and does not limit recall."""

    org: str = "default"
    user: str
    project: str | None = None
    session: str | None = None

    def __post_init__(self) -> None:
        check_name("org", self.org)
        check_name("user", self.user)
        for name in ("project", "session"):
            if getattr(self, name) is not None:
                check_name(name, getattr(self, name))

    @property
    def owner(self) -> Owner:
        return self.org, self.user

    def sees(self, other: "Scope") -> bool:
        """Whether a memory written in `other` is visible from here."""
        return self.owner == other.owner and other.project in (None, self.project)

    def reaches(self, other: "Scope") -> bool:
        """Whether it can be corrected or forgotten from here: from outside any project, those of every project can."""
        return self.sees(other) or (self.owner == other.owner and self.project is None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One version of one memory."""

    id: str
    text: str
    type: MemoryType
    scope: Scope
    source: Source
    created: datetime
    """When it was said, which is also when it starts to hold."""
    confirmed: datetime
    """When it was last said again."""
    normalised: str = ""
    speaker: str | None = None
    utc_offset: int = 0
    """The speaker's offset in seconds, which anchors words such as "yesterday"."""
    expires: datetime | None = None
    """The end that the writer gave, if any."""
    valid_until: datetime | None = None
    """The end that applies: `expires`, or the retention of its type and sensitivity."""
    retired: datetime | None = None
    """When a correction or a newer memory replaced it."""
    replaced_by: str | None = None
    maybe_replaced_by: str | None = None
    """A newer memory that may replace it, on too little evidence to retire it."""
    amended: bool = False
    """`maybe_replaced_by` changes only a part of it, and the rest holds."""
    withdrawn_until: datetime | None = None
    """The user asked that it be forgotten. It is hidden, and erased at this time unless that is undone."""
    state: State = "active"
    sensitivity: Sensitivity = "normal"
    consent: bool = False
    confidence: float = 1.0
    version: int = 1
    corrects: str | None = None
    conflicts_with: tuple[str, ...] = ()
    derived_from: str | None = None
    """The chat message that it was extracted from."""
    overrides: tuple[str, ...] = ()
    """Memories with no project that it replaced, within its own project only."""
    repeats: str | None = None
    """If this is a wording, the memory that it was merged into, whose state it shares."""
    wordings: tuple["Record", ...] = ()
    """The repeats that were merged into it. Only `memories` and `history` fill this in."""

    def standing(self, at: datetime) -> State | Literal["expired"]:
        """Its state, unless it is active but has run out."""
        return "expired" if self.state == "active" and self.valid_until and self.valid_until <= at else self.state

    def corrected_by(self, id: str, at: datetime) -> Self:
        end = self.created if self.state == "quarantined" else min(at, self.retired or at)
        return replace(self, state="corrected", retired=end, replaced_by=id)

    def superseded_by(self, id: str, at: datetime) -> Self:
        return replace(self, state="superseded", retired=at, replaced_by=id)

    def reinstated(self) -> Self:
        return replace(self, state="active", retired=None, replaced_by=None, maybe_replaced_by=None, amended=False)

    def is_overridden_by(self, other: "Record") -> bool:
        """Saying it again afterwards makes it hold again."""
        return self.id in other.overrides and self.confirmed <= other.confirmed


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a write. `reason` is a stable code."""

    status: Status
    id: str | None
    reason: str
    redacted: bool = False


@dataclass(frozen=True, slots=True)
class Admission:
    """What the guard makes of a text."""

    record: Record | None
    """What may be stored; None if nothing may."""
    reason: str = ""
    redacted: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit(Record):
    """A recalled memory. `score` is the chance that it is relevant, and `signals` says why."""

    score: float
    signals: Mapping[str, float] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, record: Record, score: float, visible: Container[str], signals: Mapping[str, float]) -> Self:
        """It names only those of its rivals and successors that are `visible` to the asker."""
        values: dict[str, Any] = {name: getattr(record, name) for name in Record.__slots__}
        return cls(**values | links_within(record, visible), score=score, signals=signals)


def links_within(record: Record, ids: Container[str]) -> dict[str, Any]:
    """The record's conflicts and doubt, less those with any memory outside `ids`."""
    doubt = record.maybe_replaced_by if record.maybe_replaced_by and record.maybe_replaced_by in ids else None
    return {
        "conflicts_with": tuple(id for id in record.conflicts_with if id in ids),
        "maybe_replaced_by": doubt,
        "amended": record.amended and doubt is not None,
    }


def key_of(identifiers: tuple[str | None, ...]) -> str:
    """Stands for an owner, or a part of a scope, where its name should not outlive it."""
    return hashlib.sha256(json.dumps(identifiers).encode()).hexdigest()[:32]


def as_json(record: Record) -> dict[str, Any]:
    """A record or a hit, flat. The org and user are left to the caller, who named them."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    del values["scope"], values["normalised"], values["repeats"]
    values |= {"project": record.scope.project, "session": record.scope.session}
    values |= {"conflicts_with": list(record.conflicts_with), "overrides": list(record.overrides)}
    values["wordings"] = list(map(as_json, record.wordings))
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()}
