"""What a route is given: the service, and a caller whose role allows the route."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from memsys.serve.http.service import Caller, CallerRole, Service

# The middleware has checked the token already; this puts it in the OpenAPI document.
_BEARER = Depends(HTTPBearer(auto_error=False, description="From `memsys tokens create`."))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _having(*roles: CallerRole) -> Any:
    async def caller(request: Request, _: Annotated[object, _BEARER]) -> Caller:
        found: Caller = request.state.caller
        if found.role not in roles:
            raise HTTPException(403, f"this route needs a token with the role {roles[0]}, not {found.role}")
        return found

    return Depends(caller)


Served = Annotated[Service, Depends(_service)]
Agent = Annotated[Caller, _having("agent", "person", "sandbox")]
Person = Annotated[Caller, _having("person")]
Evaluator = Annotated[Caller, _having("evaluation")]
Monitor = Annotated[Caller, _having("monitor")]
