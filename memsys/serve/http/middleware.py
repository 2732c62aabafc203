"""What every request passes before a route sees it: host, origin, token, rate and size, in that order."""

import asyncio
import ipaddress
import logging
import math
import re
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memsys.core.errors import InvalidInputError, MemsysError, NotFoundError
from memsys.serve.http import limits
from memsys.serve.http.limits import RateLimit
from memsys.serve.http.service import Caller, Service

log = logging.getLogger("memsys")

ERRORS = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    413: "too_large",
    421: "wrong_host",
    422: "invalid",
    429: "rate_limited",
    500: "internal",
    503: "unavailable",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_RAW_HEADERS = Headers(_HEADERS).raw


class RequestChecks:
    def __init__(self, app: ASGIApp, service: Service, rate: int, url: str | None) -> None:
        """`url` is the address that people use, if it has a name other than localhost."""
        self._app, self._service = app, service
        self._public = urlsplit((url or "").lower())
        self._calls, self._replays = RateLimit(rate), RateLimit(rate * limits.EVALUATION_RATE_FACTOR)
        self._failures = RateLimit(limits.FAILED_LOGINS_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, code = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal code
            if message["type"] == "http.response.start":
                code = message["status"]
                message["headers"] = [*message["headers"], *_RAW_HEADERS]
            await send(message)

        try:
            await self._app(scope, await self._admit(Request(scope, receive)), send_with_headers)
        except ClientDisconnect:
            return
        except Exception as error:
            refusal = _as_refusal(error)
            name = ERRORS.get(refusal.status_code, "bad_request")
            self._service.metrics.refusals.labels(name).inc()
            if not code:
                body = {"error": name, "message": refusal.detail}
                await JSONResponse(body, refusal.status_code, refusal.headers)(scope, receive, send_with_headers)
        route = "sandbox" if scope.get("is_replay") else getattr(scope.get("route"), "path", "other")
        self._service.metrics.seconds.labels(route, code).observe(time.perf_counter() - start)

    async def _admit(self, request: Request) -> Receive:
        self._check_host_and_origin(request.headers)
        if not request.scope["path"].startswith(("/v1/", "/metrics")):
            return request.receive
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise HTTPException(403, "requests from other origins are refused")
        request.state.caller = caller = self._identify(request)
        request.scope["is_replay"] = is_replay = caller.role in ("evaluation", "sandbox")
        _count_call(self._replays if is_replay else self._calls, caller.token.id, "requests")
        if request.scope["query_string"]:
            raise HTTPException(400, "no route takes a query string; the token decides org and user")
        unread = [{"type": "http.request", "body": await _body(request)}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive

    def _check_host_and_origin(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        if not _is_own(host, self._public.hostname):
            raise HTTPException(421, "this server does not answer to that host name; start it with --url")
        own = {f"http://{host}", f"https://{host}"}
        own |= {f"{self._public.scheme}://{self._public.netloc}"} if self._public.netloc else set()
        if "origin" in headers and headers["origin"].lower() not in own:
            raise HTTPException(403, "requests from other origins are refused")

    def _identify(self, request: Request) -> Caller:
        """A right token always passes, so that failures behind a shared address lock nobody out."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._service.identify(secret.strip())):
            return caller
        _count_call(self._failures, request.client.host if request.client else "", "failed logins")
        raise HTTPException(401, "send a valid token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})


@lru_cache(maxsize=16)
def _is_own(host: str, public_name: str | None) -> bool:
    """Another site can point its own name at this machine, but cannot be served from a bare address."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", public_name) or bool(ipaddress.ip_address(name))
    return False


def _count_call(limit: RateLimit, key: str, what: str) -> None:
    if wait := math.ceil(limit.take(key)):
        raise HTTPException(429, f"the limit is {limit.per_minute:,} {what} a minute", {"Retry-After": str(wait)})


async def _body(request: Request) -> bytes:
    """Counted as it comes, since a chunked body states no length."""
    too_large = HTTPException(413, f"the limit for a body is {limits.MAX_BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > limits.MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"a body must arrive in {limits.BODY_SECONDS} s", {"Connection": "close"}) from None
    return bytes(body)


def _as_refusal(error: Exception) -> HTTPException:
    """Its message goes to the caller, and never quotes the request."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        return HTTPException(422, "; ".join(map(_described, error.errors()[:5])))
    if isinstance(error, InvalidInputError | NotFoundError):
        return HTTPException(404 if isinstance(error, NotFoundError) else 422, str(error))
    if isinstance(error, MemsysError):
        log.error("%s", error)
        return HTTPException(503, "the store, a model or the token file is unavailable; see the server's log")
    # Without its message, which may quote a text.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return HTTPException(500, "the server failed; see its log")


def _described(fault: Mapping[str, Any]) -> str:
    _, *place = fault["loc"]
    if not place or fault["type"] == "json_invalid":
        return "the body must be a JSON object, sent as Content-Type: application/json"
    if fault["type"] != "extra_forbidden":
        return f"{'.'.join(map(str, place))}: {fault['msg']}"
    if place[-1] in ("org", "user", "scope"):
        return f"{place[-1]}: the token decides org and user, and a body must not name them"
    return f"{place[-1]}: no such field" if re.fullmatch("[a-z_]{1,16}", place[-1]) else "there is an unknown field"
