"""The routes behind the review page. They reach all of a person's projects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import get_args

from fastapi import APIRouter, Response

from memsys.core import versions
from memsys.core.clock import now
from memsys.core.records import Record
from memsys.serve import cases as labelled
from memsys.serve.http import shapes
from memsys.serve.http.access import Person, Served, ThreadedRoute
from memsys.text.normalise import flatten, other_wordings

router = APIRouter(prefix="/v1", tags=["person"], route_class=ThreadedRoute)

_JSON_LINES = "application/jsonl"


@router.post("/memories")
def memories(body: shapes.Browse, caller: Person, service: Served) -> shapes.Listing:
    """One page, newest first. `review` has what is quarantined, and one side of each pair that disagrees."""
    records = {record.id: record for record in reversed(service.memory.memories(caller.scope()))}
    at = now()
    views = _views(records, at)
    parts = flatten(body.contains).split()
    matching = [record for record in views[body.view] if not parts or _has_words(record, parts)]
    return shapes.Listing(
        org=caller.owner[0],
        user=caller.owner[1],
        memories=_listed(matching[body.offset :][: body.limit], records, at),
        total=len(matching),
        counts={view: len(listed) for view, listed in views.items()},
        projects=sorted({record.scope.project for record in records.values() if record.scope.project}),
    )


@router.post("/history")
def history(body: shapes.One, caller: Person, service: Served) -> shapes.History:
    """A memory's versions, with what it superseded and what superseded it, oldest first."""
    return shapes.History(memories=_listed(service.memory.history(body.id, caller.scope()), {}, now()))


@router.post("/would_forget")
def would_forget(body: shapes.One, caller: Person, service: Served) -> shapes.History:
    """All that forgetting this memory would erase, oldest first. Nothing changes."""
    scope = caller.scope()
    records = versions.memories(service.memory.would_forget(body.id, scope), scope)
    return shapes.History(memories=_listed(records, {}, now()))


@router.post("/resolve", status_code=204)
def resolve(body: shapes.Resolve, caller: Person, service: Served) -> None:
    """Settle a conflict in favour of this memory."""
    service.memory.resolve(body.id, caller.scope(), against=body.against)


@router.post("/reinstate", status_code=204)
def reinstate(body: shapes.One, caller: Person, service: Served) -> None:
    """Undo a request to forget or a wrong supersession, or remove the doubt that a newer memory raised."""
    service.memory.reinstate(body.id, caller.scope())


@router.post("/split", status_code=204)
def split(body: shapes.One, caller: Person, service: Served) -> None:
    """Undo a wrong merge: the wording with this id becomes a memory of its own."""
    service.memory.split(body.id, caller.scope())


@router.post("/approve", status_code=204)
def approve(body: shapes.One, caller: Person, service: Served) -> None:
    """Release a quarantined memory. To discard one, forget it."""
    service.memory.approve(body.id, caller.scope())


@router.post("/erase", status_code=204)
def erase(body: shapes.Erase, caller: Person, service: Served) -> None:
    """Forget the whole person, or one project or session."""
    service.memory.erase(caller.scope(body.project, body.session))


@router.get("/export", response_model=shapes.Export)
def export(caller: Person, service: Served) -> Response:
    """Every memory with its history, in the form that `memsys import` reads."""
    return Response(service.memory.export(caller.scope()), media_type="application/json")


@router.post("/flag")
def flag(body: shapes.Report, caller: Person, service: Served) -> shapes.One:
    """Report a mistake. The memory itself does not change."""
    details = body.model_dump(exclude={"project"})
    return shapes.One(id=service.flags.add(service.memory, caller.scope(body.project), **details).id)


@router.post("/unflag", status_code=204)
def unflag(body: shapes.One, caller: Person, service: Served) -> None:
    """Withdraw a flag."""
    service.flags.remove(caller.owner, body.id)


@router.get("/flags")
def flags(caller: Person, service: Served) -> shapes.Flags:
    """The person's flags, newest first."""
    return shapes.Flags(
        flags=[
            shapes.ShownFlag(id=one.id, at=one.at, kind=one.kind, query=one.query, memory=shapes.ShownRecord.of(record))
            for one in reversed(service.flags.of(caller.owner))
            if (record := service.store.get(caller.owner, one.memory)) and not record.withdrawn_until
        ]
    )


@router.get("/cases", **shapes.as_text(_JSON_LINES))
def cases(caller: Person, service: Served) -> Response:
    """The person's flags as labelled cases, which `memsys eval --dataset` reads."""
    return Response(labelled.cases(service.store, [caller.owner]), media_type=_JSON_LINES)


def _views(records: Mapping[str, Record], at: datetime) -> dict[shapes.View, list[Record]]:
    views: dict[shapes.View, list[Record]] = {view: [] for view in get_args(shapes.View)}
    seen, corrected = set(), {record.corrects for record in records.values()}
    for record in records.values():
        standing = record.standing(at)
        if standing == "withdrawn":
            if record.id not in corrected:  # its earlier versions go and come back with it
                views["withdrawn"].append(record)
            continue
        views["current" if standing == "active" else "review" if standing == "quarantined" else "past"].append(record)
        others = [other.id for other in _conflicting(record, records, at) if other.id not in seen]
        views["review"] += [replace(record, conflicts_with=(id,)) for id in others]
        seen.add(record.id)
    return views


def _has_words(memory: Record, parts: Sequence[str]) -> bool:
    texts = (flatten(record.text) for record in (memory, *memory.wordings))
    return any(all(part in text for part in parts) for text in texts)


def _conflicting(record: Record, records: Mapping[str, Record], at: datetime) -> list[Record]:
    ids = record.conflicts_with if record.standing(at) == "active" else ()
    return [records[id] for id in ids if id in records and records[id].standing(at) == "active"]


def _amendment(record: Record, records: Mapping[str, Record]) -> shapes.ShownRecord | None:
    newer = records.get(record.maybe_replaced_by or "")
    return shapes.ShownRecord.of(newer) if newer and record.amended else None


def _listed(shown: Iterable[Record], records: Mapping[str, Record], at: datetime) -> list[shapes.ListedRecord]:
    replaced_in = defaultdict(set)
    for newer in records.values():
        for id in newer.overrides:
            if newer.scope.project and id in records and records[id].is_overridden_by(newer):
                replaced_in[id].add(newer.scope.project)
    return [
        shapes.ListedRecord.of(
            record,
            standing=record.standing(at),
            rivals=list(map(shapes.ShownRecord.of, _conflicting(record, records, at))),
            wordings=list(map(shapes.ShownRecord.of, other_wordings(record))),
            replaced_in=sorted(replaced_in[record.id]),
            amended_by=_amendment(record, records),
        )
        for record in shown
    ]
