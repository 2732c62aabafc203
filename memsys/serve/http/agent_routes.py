"""The routes that an agent calls: those of `Memory`, with the owner taken from the token."""

from typing import Any

from fastapi import APIRouter

from memsys.core.records import Hit, Outcome
from memsys.serve.http import shapes
from memsys.serve.http.access import Agent, Served, ThreadedRoute
from memsys.serve.http.reasons import reasons
from memsys.serve.http.service import Caller, Service
from memsys.text.tokens import count_tokens

router = APIRouter(prefix="/v1", tags=["agent"], route_class=ThreadedRoute)


@router.post("/remember")
def remember(body: shapes.Remember, caller: Agent, service: Served) -> shapes.ShownOutcome:
    """Offer one memory. A rejection is an outcome, not an error."""
    arguments: dict[str, Any] = {"source": caller.source} | _arguments(body, caller)
    return _counted(service.memory_of(caller).remember(**arguments), caller, service)


@router.post("/extract")
def extract(body: shapes.Extract, caller: Agent, service: Served) -> shapes.Outcomes:
    """Learn from a chat, and obey the user's requests to forget. Calls with the same `session` continue one chat."""
    memory = service.memory_of(caller)
    outcomes = memory.extract(**_arguments(body, caller))
    for outcome in outcomes:
        _counted(outcome, caller, service)
    return shapes.Outcomes.of(outcomes, memory.withdrawn_until(outcomes, caller.scope()))


@router.post("/recall")
def recall(body: shapes.Recall, caller: Agent, service: Served) -> shapes.Hits:
    """The memories that a query needs, best first; maybe none."""
    hits = service.memory_of(caller).recall(**_arguments(body, caller))
    if caller.role != "sandbox":
        service.metrics.context_tokens.labels("/v1/recall").observe(sum(count_tokens(hit.text) for hit in hits))
    return shapes.Hits(hits=list(map(_explained, hits)))


@router.post("/context")
def context(body: shapes.Context, caller: Agent, service: Served) -> shapes.Block:
    """What a reply to the message needs, as a block for a prompt: standing preferences too, and the past if asked."""
    block = service.memory_of(caller).context(**_arguments(body, caller))
    if caller.role != "sandbox":
        service.metrics.context_tokens.labels("/v1/context").observe(count_tokens(block))
    return shapes.Block(context=block)


@router.post("/correct")
def correct(body: shapes.Correct, caller: Agent, service: Served) -> shapes.ShownOutcome:
    """Replace a memory with a new version, which has a new id. Its source is `agent` or `user`, by the token."""
    source = None if caller.role == "sandbox" else caller.source
    return _counted(service.memory_of(caller).correct(**_arguments(body, caller), source=source), caller, service)


@router.post("/forget", status_code=204)
def forget(body: shapes.Forget, caller: Agent, service: Served) -> None:
    """Erase a memory for good, with its versions, wordings and chat turn, and what was extracted from it."""
    service.memory_of(caller).forget(**_arguments(body, caller))


def _arguments(body: shapes.Scoped, caller: Caller) -> dict[str, Any]:
    given = body.model_dump(exclude={"project", "session"}, exclude_none=True)
    return given | {"scope": caller.scope(body.project, body.session)}


def _explained(hit: Hit) -> shapes.ExplainedHit:
    return shapes.ExplainedHit.of(hit, score=hit.score, signals=hit.signals, why=reasons(hit.signals))


def _counted(outcome: Outcome, caller: Caller, service: Service) -> shapes.ShownOutcome:
    if caller.role != "sandbox":
        service.metrics.writes.labels(outcome.status, outcome.reason).inc()
    return shapes.ShownOutcome.model_validate(outcome)
