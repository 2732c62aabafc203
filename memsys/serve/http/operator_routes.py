"""The routes for those who run and evaluate the server."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from memsys.core.records import Scope
from memsys.serve.http import shapes
from memsys.serve.http.access import Evaluator, Monitor, Served, ThreadedRoute
from memsys.serve.http.sandboxes import TOKEN_SECONDS

router = APIRouter(tags=["operator"], route_class=ThreadedRoute)

Number = Annotated[int, Path(ge=0, le=10**6)]
_NOBODY = Scope(org="memsys-health", user="memsys-health")


@router.get("/health")
def health(service: Served) -> shapes.Health:
    """Reads the store and the token file. It needs no token."""
    service.memory.memories(_NOBODY)
    service.tokens.check()
    return shapes.Health()


@router.get("/metrics", **shapes.as_text("text/plain"))
def metrics(_: Monitor, service: Served) -> Response:
    """This process's measures, for Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.post("/v1/sandboxes")
def create_sandbox(caller: Evaluator, service: Served) -> shapes.Sandbox:
    """An empty memory for one story, apart from real users' data. It lasts a day at most."""
    return shapes.Sandbox(id=service.sandboxes.create(caller.token))


@router.post("/v1/sandboxes/{id}/tokens/{group}/{member}")
def mint_token(id: str, group: Number, member: Number, caller: Evaluator, service: Served) -> shapes.SandboxToken:
    """An agent's token for a numbered user of a numbered org, which exist only in this sandbox."""
    return shapes.SandboxToken(token=service.sandboxes.mint(caller.token, id, group, member), seconds=TOKEN_SECONDS)


@router.delete("/v1/sandboxes/{id}", status_code=204)
def delete_sandbox(id: str, caller: Evaluator, service: Served) -> None:
    """Erase all that was stored in it."""
    service.sandboxes.delete(caller.token, id)
