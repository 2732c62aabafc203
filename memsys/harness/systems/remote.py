"""A running `memsys serve` as a system. Each story gets a sandbox, and each of its people a token."""

import json
import os
import re
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import urllib3

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.records import Owner, Scope

TOKEN_VARIABLE = "MEMSYS_TOKEN"
# Only a call that the server turned away unread is sent again, and never to another address.
_RETRIES = urllib3.Retry(
    total=20, connect=0, read=0, other=0, status_forcelist=[429], allowed_methods=None, raise_on_status=False
)
_MESSAGES = 200
"""The most that the server takes in one call."""
_TIMEOUT = urllib3.Timeout(connect=10, read=120)


class ServerError(MemsysError):
    """The server cannot be reached, or refused a call."""


def remote_system(url: str) -> Callable[[Path], "RemoteMemory"]:
    """Tries the server now, so that a wrong address or token stops the run at once."""
    if re.search("[@?#]", url):
        # The system's name goes into the run's files.
        raise InvalidInputError(f"give the server's URL with no credentials, query or fragment; set ${TOKEN_VARIABLE}")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[\w-]+", token, re.ASCII):
        raise InvalidInputError(f"set ${TOKEN_VARIABLE} to a token from `memsys tokens create --role evaluation`")
    trial = RemoteMemory(url, token)
    trial.sandbox()
    trial.close()
    return lambda _: RemoteMemory(url, token)


class RemoteMemory:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.rstrip("/"), token
        self._pool = urllib3.PoolManager(retries=_RETRIES, timeout=_TIMEOUT)
        self._sandbox: str | None = None
        self._numbers: dict[str, int] = {}
        self._minted: dict[Owner, tuple[str, float]] = {}

    def remember(self, text: str, scope: Scope, **options: Any) -> SimpleNamespace:
        return SimpleNamespace(**self._call("remember", scope, text=text, **options))

    def recall(self, query: str, scope: Scope, **options: Any) -> list[SimpleNamespace]:
        return [SimpleNamespace(**hit) for hit in self._call("recall", scope, query=query, **options)["hits"]]

    def extract(self, messages: list[dict[str, Any]], scope: Scope, **options: Any) -> list[SimpleNamespace]:
        parts = [messages[start : start + _MESSAGES] for start in range(0, len(messages), _MESSAGES)]
        replies = [self._call("extract", scope, messages=part, **options) for part in parts]
        return [SimpleNamespace(**outcome) for reply in replies for outcome in reply["outcomes"]]

    def context(self, query: str, scope: Scope, **options: Any) -> str:
        return str(self._call("context", scope, query=query, **options)["context"])

    def correct(self, id: str, text: str, scope: Scope, **options: Any) -> SimpleNamespace:
        return SimpleNamespace(**self._call("correct", scope, id=id, text=text, **options))

    def forget(self, id: str, scope: Scope) -> None:
        self._call("forget", scope, id=id)

    def close(self) -> None:
        with self._pool:
            if self._sandbox:
                self._send("DELETE", self._sandbox, self._token)

    def sandbox(self) -> str:
        self._sandbox = self._sandbox or f"sandboxes/{self._send('POST', 'sandboxes', self._token)['id']}"
        return self._sandbox

    def _call(self, route: str, scope: Scope, **fields: object) -> Any:
        body = fields | {"project": scope.project, "session": scope.session}
        return self._send("POST", route, self._token_of(scope.owner), json.dumps(body, default=datetime.isoformat))

    def _token_of(self, owner: Owner) -> str:
        """Equal names get equal numbers, so namesakes in two orgs are namesakes on the server too."""
        if owner not in self._minted or self._minted[owner][1] <= time.monotonic():
            org, user = (self._numbers.setdefault(name, len(self._numbers)) for name in owner)
            minted = self._send("POST", f"{self.sandbox()}/tokens/{org}/{user}", self._token)
            self._minted[owner] = minted["token"], time.monotonic() + minted["seconds"] / 2
        return self._minted[owner][0]

    def _send(self, method: str, route: str, token: str, body: str | None = None) -> Any:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            response = self._pool.request(method, f"{self._url}/v1/{route}", body=body, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise ServerError(f"no answer from {self._url}: {getattr(error, 'reason', error)}") from None
        try:
            reply = None if response.status == 204 else response.json()
            if response.status < 300:
                return reply
            message = str(reply and reply["message"]).replace(token, "[token]")
        except (ValueError, LookupError, TypeError):
            message = "it does not look like a memsys server"
        raise ServerError(f"{self._url} answered {response.status}: {message:.300}")
