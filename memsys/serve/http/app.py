"""Put the API and the review page together, and serve them."""

import re
import socket
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from memsys.core.errors import InvalidInputError
from memsys.serve.http import agent_routes, operator_routes, person_routes
from memsys.serve.http.middleware import Door, RefusedError
from memsys.serve.http.service import Service
from memsys.serve.http.shapes import Problem

PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
_SHUTDOWN_SECONDS = 30


def create_app(service: Service, rate: int, url: str | None = None) -> FastAPI:
    app = FastAPI(
        title="memsys",
        version=version("memsys"),
        description="Long-term memory for agents. The token decides org and user.",
        # Both pages would load scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={code: {"model": Problem} for code in ("4XX", "5XX")},
        exception_handlers={RequestValidationError: _refuse, HTTPException: _refuse},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.add_middleware(Door, service=service, rate=rate, url=url)
    for module in (agent_routes, person_routes, operator_routes):
        app.include_router(module.router)
    for file in PAGE.iterdir():
        if file.suffix in _MEDIA_TYPES:
            send = partial(_send_file, file.read_bytes(), _MEDIA_TYPES[file.suffix])
            app.add_route(f"/{file.name}".removesuffix("index.html"), send, include_in_schema=False)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InvalidInputError(f"cannot listen on {host}, port {port}: {error}; see --host and --port") from None
    # Connections inherit it. Without it each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    """With no access log, where a token that someone put in a URL would end up."""
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        use_colors=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


async def _send_file(content: bytes, media_type: str, _: Request) -> Response:
    return Response(content, media_type=media_type)


async def _refuse(_: Request, error: Exception) -> NoReturn:
    """Hand the framework's errors to the door, without the input that they quote."""
    if isinstance(error, HTTPException):
        raise RefusedError(error.status_code, error.detail, error.headers)
    faults = error.errors() if isinstance(error, RequestValidationError) else []
    raise RefusedError(422, "; ".join(map(_described, faults[:5])))


def _described(fault: Mapping[str, Any]) -> str:
    _, *place = fault["loc"]
    if not place or fault["type"] == "json_invalid":
        return "the body must be a JSON object, sent as Content-Type: application/json"
    if fault["type"] != "extra_forbidden":
        return f"{'.'.join(map(str, place))}: {fault['msg']}"
    if place[-1] in ("org", "user", "scope"):
        return f"{place[-1]}: the token decides org and user, and a body must not name them"
    return f"{place[-1]}: no such field" if re.fullmatch("[a-z_]{1,16}", place[-1]) else "there is an unknown field"
