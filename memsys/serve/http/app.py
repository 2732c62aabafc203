"""Put the API and the review page together, and serve them."""

import mimetypes
import socket
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from memsys.core.errors import InvalidInputError
from memsys.serve.http import agent_routes, operator_routes, person_routes
from memsys.serve.http.middleware import RequestChecks
from memsys.serve.http.service import Service
from memsys.serve.http.shapes import Problem

PAGE = Path(__file__).with_name("page")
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
        exception_handlers={RequestValidationError: _raise_again, HTTPException: _raise_again},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.add_middleware(RequestChecks, service=service, rate=rate, url=url)
    for module in (agent_routes, person_routes, operator_routes):
        app.include_router(module.router)
    # Windows' registry can give these other types, which a browser would refuse.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.frontend("/", directory=PAGE, fallback=None)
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


async def _raise_again(_: Request, error: Exception) -> NoReturn:
    """The middleware answers every error. FastAPI's own answers would quote the input."""
    raise error
