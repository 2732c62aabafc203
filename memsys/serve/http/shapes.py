"""The bodies of requests and responses. No request has a field for an org or a user.

Generated clients rely on the names in the OpenAPI document, which `title` and `__qualname__` give.
"""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StrictBool
from starlette.responses import Response

from memsys.core import records
from memsys.core.records import MemoryType, Sensitivity, Source, State, Status
from memsys.core.settings import Chance, Section
from memsys.serve.flags import Kind
from memsys.serve.http.reasons import Reason
from memsys.text.notes import forgetting_note

View = Literal["current", "review", "past", "withdrawn"]
MAX_RESULTS = 1_000
MAX_MESSAGES = 200


def as_text(media_type: str) -> dict[str, Any]:
    """A route's options for a reply that is not JSON. Its errors still are."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {"schema": {"type": "string"}}}}}}


class Scoped(Section):
    project: str | None = None
    session: str | None = None


class Timed(Scoped):
    at: datetime | None = Field(None, description="Now by default; UTC if it has no zone.")


class Remember(Timed):
    text: str
    type: MemoryType = "fact"
    source: Source | None = Field(None, description="By default `agent` for an agent's token, and else `user`.")
    speaker: str | None = None
    confidence: Chance = 1.0
    expires: datetime | None = None
    consent: StrictBool = False


class Message(Section):
    role: str
    content: str
    id: str | None = None
    at: datetime | None = None


class Extract(Timed):
    messages: Annotated[list[Message], Field(max_length=MAX_MESSAGES)]
    consent: StrictBool = False


class Recall(Timed):
    query: str
    k: Annotated[int, Field(ge=0, le=MAX_RESULTS)] = 5
    min_score: Chance | None = None
    types: list[MemoryType] | None = None
    max_sensitivity: Sensitivity | None = None


class Context(Recall):
    max_tokens: Annotated[int, Field(ge=0)] = 800


class Correct(Timed):
    id: str
    text: str
    consent: StrictBool = False


class Forget(Scoped):
    id: str


class One(Section):
    id: str


class Resolve(One):
    against: str | None = Field(None, description="The one side to supersede; by default, all the others.")


class Erase(Scoped):
    confirm: Literal["erase"] = Field(description="So that an empty body cannot erase a whole user.")


class Browse(Section):
    view: View = "current"
    contains: Annotated[str, Field(max_length=256)] = ""
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=0, le=MAX_RESULTS)] = 50


class Report(One):
    kind: Kind
    query: str | None = Field(None, description="The search, for `irrelevant` and `missed`, and maybe `outdated`.")
    project: str | None = Field(None, description="Where the search was made.")
    other: str | None = Field(None, description="The newer memory for `outdated`, or the other copy for `duplicate`.")
    secret: str | None = Field(None, description="For `secret`, that part of the text. Only its place is stored.")


class Problem(BaseModel):
    error: str = Field(description="A stable code.")
    message: str


class ShownOutcome(BaseModel, from_attributes=True, title="Outcome"):
    __qualname__ = "Outcome"
    status: Status
    id: str | None
    reason: str
    redacted: bool


class Outcomes(BaseModel):
    outcomes: list[ShownOutcome]
    withdrawn_until: datetime | None = Field(description="When what was withdrawn is erased, unless that is undone.")
    note: str = Field(description="For the model: what came of a request to forget. Empty if there was none.")

    @classmethod
    def of(cls, outcomes: Sequence[records.Outcome], until: datetime | None) -> Self:
        shown = list(map(ShownOutcome.model_validate, outcomes))
        return cls(outcomes=shown, withdrawn_until=until, note=forgetting_note(outcomes, until))


class ShownRecord(BaseModel, title="Record"):
    __qualname__ = "Record"
    id: str
    text: str
    type: MemoryType
    source: Source
    speaker: str | None
    project: str | None
    session: str | None
    created: datetime
    confirmed: datetime
    valid_until: datetime | None
    retired: datetime | None
    state: State
    sensitivity: Sensitivity
    confidence: float
    corrects: str | None
    maybe_replaced_by: str | None = Field(description="A newer memory that may replace it.")
    amended: bool = Field(description="That newer memory changes only a part of it, and the rest holds.")
    withdrawn_until: datetime | None = Field(description="The user asked to forget it, and it is erased at this time.")
    conflicts_with: list[str]
    derived_from: str | None

    @classmethod
    def of(cls, record: records.Record, **more: object) -> Self:
        values = dict(zip(_OF_RECORD, _values_of(record), strict=True))
        return cls.model_validate(values | {"project": record.scope.project, "session": record.scope.session} | more)


_OF_RECORD = [name for name in ShownRecord.model_fields if hasattr(records.Record, name)]
_values_of = attrgetter(*_OF_RECORD)


class ExplainedHit(ShownRecord, title="Hit"):
    __qualname__ = "Hit"
    score: float
    signals: dict[str, float] = Field(description="For diagnosis. A later version may add to them.")
    why: dict[Reason, float] = Field(
        description="What each reason adds to the log-odds. A negative one speaks against."
    )


class Hits(BaseModel):
    hits: list[ExplainedHit]


class Block(BaseModel):
    context: str


class ListedRecord(ShownRecord, title="Entry"):
    __qualname__ = "Entry"
    standing: State | Literal["expired"]
    rivals: list[ShownRecord] = Field([], description="The other sides of its conflict that still hold.")
    wordings: list[ShownRecord] = Field([], description="The other wordings that were merged into it.")
    replaced_in: list[str] = Field([], description="The projects in which a change has replaced it.")
    amended_by: ShownRecord | None = Field(None, description="The memory that changed a part of it.")


class History(BaseModel):
    memories: list[ListedRecord]


class Listing(History):
    org: str
    user: str
    total: int = Field(description="How many match, over all pages.")
    counts: dict[View, int]
    projects: list[str]


class Export(BaseModel):
    memsys_export: int
    org: str
    user: str
    memories: list[dict[str, Any]] = Field(description="Whole records, in the format that `memsys_export` numbers.")


class ShownFlag(BaseModel, title="Flag"):
    __qualname__ = "Flag"
    id: str
    at: datetime
    kind: Kind
    query: str | None
    memory: ShownRecord


class Flags(BaseModel):
    flags: list[ShownFlag]


class Sandbox(BaseModel):
    id: str


class SandboxToken(BaseModel):
    token: str
    seconds: int = Field(description="How long it lasts at most.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
