"""The routes behind the review page. They reach all of a person's projects."""

from fastapi import APIRouter, Response

from memsys.core import versions
from memsys.core.clock import now
from memsys.serve import cases as labelled
from memsys.serve.http import shapes
from memsys.serve.http.access import Person, Served, ThreadedRoute
from memsys.serve.http.listing import listed

router = APIRouter(prefix="/v1", tags=["person"], route_class=ThreadedRoute)

_JSON_LINES = "application/jsonl"


@router.post("/memories")
def memories(body: shapes.Browse, caller: Person, service: Served) -> shapes.Listing:
    """One page, newest first. `review` has what is quarantined, and one side of each pair that disagrees."""
    return service.listings.page(body, caller.scope(), now())


@router.post("/history")
def history(body: shapes.One, caller: Person, service: Served) -> shapes.History:
    """A memory's versions, with what it superseded and what superseded it, oldest first."""
    return shapes.History(memories=listed(service.memory.history(body.id, caller.scope()), {}, now()))


@router.post("/would_forget")
def would_forget(body: shapes.One, caller: Person, service: Served) -> shapes.History:
    """All that forgetting this memory would erase, oldest first. Nothing changes."""
    scope = caller.scope()
    records = versions.memories(service.memory.would_forget(body.id, scope), scope)
    return shapes.History(memories=listed(records, {}, now()))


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
