"""One owner's memories as JSON, with their provenance and history, and the way back in."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, ValidationError

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.records import (
    ID_PATTERN,
    MemoryType,
    Outcome,
    Record,
    Scope,
    Sensitivity,
    Source,
    Status,
    as_json,
    key_of,
)
from memsys.core.settings import Chance, Section, explained
from memsys.core.versions import unlinked
from memsys.engine.store.analyses import analyse
from memsys.engine.store.store import Store
from memsys.engine.write.writer import Writer, draft

EXPORT_FORMAT = 2
MAX_IMPORT = 200_000
_LINKS = ("id", "replaced_by", "maybe_replaced_by", "corrects", "derived_from", "repeats")

Id = Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]
Name = Annotated[str, AfterValidator(lambda name: checks.name("a name", name))]
Moment = Annotated[datetime, AfterValidator(checks.moment)]
End = Annotated[datetime, AfterValidator(lambda end: checks.moment(end, "the end").astimezone(UTC))]


class _Entry(Section):
    """All but the text may be left out, so that a list of plain texts can be imported too."""

    text: Annotated[str, AfterValidator(lambda text: checks.text("text", text))]
    id: Id | None = None
    project: Name | None = None
    session: Name | None = None
    type: MemoryType = "fact"
    source: Source = "user"
    speaker: Name | None = None
    created: Moment | None = None
    confirmed: Moment | None = None
    utc_offset: Annotated[int, Field(gt=-86_400, lt=86_400)] | None = None
    expires: End | None = None
    valid_until: End | None = None
    retired: End | None = None
    replaced_by: Id | None = None
    maybe_replaced_by: Id | None = None
    amended: StrictBool = False
    withdrawn_until: None = None
    state: Literal["active", "superseded", "corrected", "quarantined"] = "active"
    sensitivity: Sensitivity = "normal"
    consent: StrictBool = False
    confidence: Chance = 1.0
    version: Annotated[int, Field(ge=1, le=10**6)] = 1
    corrects: Id | None = None
    conflicts_with: tuple[Id, ...] = ()
    derived_from: Name | None = None
    overrides: tuple[Id, ...] = ()
    wordings: tuple["_Entry", ...] = ()


def export(records: Sequence[Record], scope: Scope) -> str:
    about = {"memsys_export": EXPORT_FORMAT, "org": scope.org, "user": scope.user}
    return (
        json.dumps(
            about | {"memories": [as_json(one) for one in records if not one.withdrawn_until]},
            ensure_ascii=False,
            indent=1,
        )
        + "\n"
    )


def import_(store: Store, writer: Writer, data: str | bytes, scope: Scope, at: datetime) -> list[Outcome]:
    """An outcome for each memory, and for each wording that is refused. All that pass are committed together."""
    taken = {id for id, reason in _tombstones(store, scope).items() if reason == "erase"}
    offered = _with_new_ids([record for entry in _entries(data) for record in _records(entry, scope, at)], taken)
    checks.count("the number of memories and wordings", len(offered), MAX_IMPORT)
    checks.distinct("id", [record.id for record in offered])
    ids = {id for record in offered for id in (record.id, record.corrects) if id}
    known = {record.id for record in store.with_wordings(scope.owner, ids)}
    admissions, vectors = writer.admit([record for record in offered if record.id not in known])
    admitted = [one.record for one in admissions.values() if one.record and not one.record.repeats]
    is_first = not store.outlines.has_any(scope.owner)
    settlers = {} if is_first else {record.id: writer.relate(record, vectors[record.id]) for record in admitted}
    analyses = {id: analyse(one.record) for id, one in admissions.items() if one.record}
    with store.writing(scope.owner, "import", writer.embedder) as changes:
        changes.analyses = analyses
        # Read again, since the models ran with no lock.
        stored = {record.id: record for record in store.with_wordings(scope.owner, ids)}
        erased = _tombstones(store, scope)
        outcomes, gone, updated = list[Outcome](), dict[str, Record](), dict[str, Record]()
        for record in offered:
            parent = unlinked(record, gone).corrects or ""
            earlier, admission = updated.get(parent) or stored.get(parent), admissions.get(record.id)
            if record.id in erased or record.repeats in erased or erased.get(parent) == "forget":
                outcome = Outcome("rejected", None, "forgotten")
            elif admission is None or record.id in stored:
                outcome = Outcome("reinforced", record.id, "known")
            elif earlier and earlier.state == "corrected" and earlier.replaced_by != record.id:
                outcome = Outcome("rejected", None, "corrected_since")
            elif admission.record is None:
                outcome = Outcome("rejected", None, admission.reason, admission.redacted)
            elif record.repeats in gone:
                outcome = replace(outcomes[-1], redacted=False)  # a wording is refused with its memory
            else:
                new = admission.record
                status: Status = "quarantined" if new.state == "quarantined" else "stored"
                outcome = Outcome(status, record.id, admission.reason or "imported", admission.redacted)
                if earlier:
                    updated[parent] = earlier.corrected_by(record.id, record.created)
                if settle := settlers.get(record.id):
                    new = settle(new, partial(store.get, scope.owner), updated)
                changes.added.append((new, vectors[record.id]))
            if not record.repeats or outcome.status in ("rejected", "quarantined"):
                outcomes.append(outcome)
            if outcome.id is None:
                gone[record.id] = record
        changes.updated += updated.values()
        if gone:
            changes.added[:] = [(unlinked(record, gone), windows) for record, windows in changes.added]
    return outcomes


def _entries(data: str | bytes) -> list[_Entry]:
    try:
        document = json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"not JSON: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError, TypeError):
        raise InvalidInputError("an export must be JSON text in UTF-8, UTF-16 or UTF-32") from None
    if isinstance(document, Mapping):
        if (version := document.get("memsys_export")) not in range(1, EXPORT_FORMAT + 1):
            found = "no memsys_export key" if version is None else f"export format {version!r:.20}"
            raise InvalidInputError(f"it has {found}; this memsys reads up to export format {EXPORT_FORMAT}")
        document = document.get("memories")
    if not isinstance(document, list):
        raise InvalidInputError("memories must be a list")
    checks.count("the number of memories", len(document), MAX_IMPORT)
    entries = []
    for number, entry in enumerate(document, 1):
        try:
            entries.append(_Entry.model_validate({"text": entry} if isinstance(entry, str) else entry))
        except ValidationError as error:
            raise explained(error, f"memory {number}") from None
    return entries


def _records(entry: _Entry, scope: Scope, at: datetime) -> list[Record]:
    """A memory, then its wordings."""
    memory = _record(entry, scope, at)
    wordings = (_record(one, scope, at) for one in entry.wordings)
    return [
        memory,
        *(replace(one, scope=replace(one.scope, project=memory.scope.project), repeats=memory.id) for one in wordings),
    ]


def _record(entry: _Entry, scope: Scope, at: datetime) -> Record:
    """The scope decides the owner, and the project if it names one; the file never does."""
    home = replace(scope, project=scope.project or entry.project, session=entry.session or scope.session)
    given = entry.model_dump(exclude={"text", "project", "session", "created", "wordings"}, exclude_none=True)
    record = replace(draft(entry.text, home, entry.created or at, type=entry.type, source=entry.source), **given)
    record = replace(record, confirmed=record.confirmed.astimezone(UTC))
    is_past = record.state in ("superseded", "corrected")
    return replace(record, retired=record.created) if is_past and not record.retired else record


def _tombstones(store: Store, scope: Scope) -> dict[str, str]:
    """Reasons by id."""
    key = key_of(scope.owner)
    tombstones = (*store.tombstones.stored(key), *store.tombstones.in_ledger())
    return {one.id: one.reason for one in tombstones if one.owner == key}


def _with_new_ids(records: Sequence[Record], erased: set[str]) -> list[Record]:
    """An owner who erased everything may bring their export back. A tombstone is for good, so the ids are new."""

    def renamed(id: str) -> str:
        while id in erased:
            id = uuid.uuid5(uuid.NAMESPACE_OID, id).hex
        return id

    def renumbered(record: Record) -> Record:
        links: dict[str, Any] = {name: renamed(getattr(record, name)) for name in _LINKS}
        links |= {name: tuple(map(renamed, getattr(record, name))) for name in ("conflicts_with", "overrides")}
        return replace(record, **links)

    return list(map(renumbered, records) if erased else records)
