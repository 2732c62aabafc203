"""How a route is called, and what it is given: the service, and a caller whose role allows the route."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from memsys.serve.http.service import Caller, CallerRole, Service


class ThreadedRoute(APIRoute):
    """Runs a function on a thread. FastAPI alone would go to a thread a second time, to check what it returned."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def on_thread(**arguments: Any) -> Any:
            return await run_in_threadpool(endpoint, **arguments)

        super().__init__(path, on_thread, **options)


class _Having(HTTPBearer):
    """The middleware has checked the token already. The base class puts it in the OpenAPI document."""

    def __init__(self, *roles: CallerRole) -> None:
        super().__init__(scheme_name="HTTPBearer", description="From `memsys tokens create`.")
        self._roles = roles

    async def __call__(self, request: HTTPConnection) -> Any:
        caller: Caller = request.state.caller
        if caller.role not in self._roles:
            raise HTTPException(403, f"this route needs a token with the role {self._roles[0]}, not {caller.role}")
        return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
Agent = Annotated[Caller, Depends(_Having("agent", "person", "sandbox"))]
Person = Annotated[Caller, Depends(_Having("person"))]
Evaluator = Annotated[Caller, Depends(_Having("evaluation"))]
Monitor = Annotated[Caller, Depends(_Having("monitor"))]
