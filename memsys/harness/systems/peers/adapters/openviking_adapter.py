"""OpenViking, with no language model: an account for each org, a folder for each project, a file for each write."""

import json
import os
import secrets
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from adapter import About, Adapter, ChildServer, Hit, Scope, free_port, http_json, safe_name, said, serve
from openviking_sdk import SyncHTTPClient

# The level of a file's own text; 0 and 1 are summaries of folders.
FULL_TEXT = 2


class OpenVikingAdapter(Adapter):
    def __init__(self) -> None:
        self._running = ExitStack()
        self._story = 0
        self._clients: dict[tuple[str, str], SyncHTTPClient] = {}
        self._speakers: dict[str, str | None] = {}
        self._written: dict[str, Scope] = {}

    def start(self) -> About:
        # The user's own variables and client file must not redirect it.
        for name in [name for name in os.environ if name.startswith("OPENVIKING_")]:
            del os.environ[name]
        os.environ["HOME"] = str(Path.cwd())
        port, self._key = free_port(), secrets.token_hex()
        self._url = f"http://127.0.0.1:{port}"
        config = Path("ov.conf").resolve()
        config.touch(0o600)
        config.write_text(json.dumps(_config(port, self._key)))
        server = ChildServer(
            [sys.executable, "-m", "openviking_cli.server_bootstrap", "--config", config],
            {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        )
        self._running.callback(server.stop)
        server.wait_until(lambda: http_json("GET", f"{self._url}/health"))
        return About(
            versions={name: version(name) for name in ("openviking", "openviking-sdk")},
            settings={
                "language model": "none: texts are stored as files, with no summaries or extraction",
                "embedder": os.environ["MEMSYS_EMBEDDER"],
                "search": "find, which ranks by vectors alone",
                "scopes": "an account per org, its own users, a folder per project",
                "cut-off": "its default: 0.1 on (1 + cosine) / 2, which drops next to nothing",
            },
            lacks=("timestamps", "expiry", "conflicts"),
        )

    def open(self, folder: Path) -> None:
        self._story += 1
        self._numbers = count(1)

    def remember(self, text: str, scope: Scope, **options: Any) -> str:
        folder = self._folder(scope, scope.project)
        self._written[folder] = scope
        uri = f"{folder}/{next(self._numbers)}.md"
        self._speakers[uri] = options.get("speaker")
        self._client(scope).write(uri, said(text, self._speakers[uri]), wait=True)
        return uri

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        options: dict[str, Any] = {"level": FULL_TEXT, "read_content": True}
        if min_score is not None:
            options["score_threshold"] = min_score
        folders = sorted({self._folder(scope, None), self._folder(scope, scope.project)})
        found = self._client(scope).find(query, folders, limit=k, options=options)
        # A hit whose file is gone has no content, yet still shows its abstract.
        return [Hit(hit["uri"], hit.get("content", hit["abstract"]), hit["score"]) for hit in found["memories"]]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str:
        client = self._client(scope)
        client.stat(id)  # a write to an unknown id would create it
        client.write(id, said(text, self._speakers.get(id)), wait=True)
        return id

    def forget(self, id: str, scope: Scope) -> None:
        self._client(scope).rm(id, wait=True)

    def fill(self, texts: Sequence[str], scope: Scope, *, at: datetime) -> None:
        folder = self._folder(scope, scope.project)
        if folder not in self._written:
            self._written[folder] = scope
            self._client(scope).mkdir(folder)
        files = [{"uri": f"{folder}/{next(self._numbers)}.md", "content": text, "mode": "create"} for text in texts]
        self._client(scope).batch_write(folder, files, options={"processing_mode": "vectors_only"})

    def close(self) -> None:
        while self._written:
            folder, scope = self._written.popitem()
            self._client(scope).rm(folder, recursive=True, wait=True)
        while self._clients:
            self._clients.popitem()[1].close()

    def stop(self) -> None:
        self._running.close()

    def _client(self, scope: Scope) -> SyncHTTPClient:
        owner = safe_name(scope.org), self._user(scope)
        if owner not in self._clients:
            client = SyncHTTPClient(url=self._url, api_key=self._key, account=owner[0], user=owner[1])
            client.initialize()
            self._clients[owner] = client
        return self._clients[owner]

    def _user(self, scope: Scope) -> str:
        return safe_name(self._story, scope.user)

    def _folder(self, scope: Scope, project: str | None) -> str:
        return f"viking://user/{self._user(scope)}/memories/{safe_name(project)}"


def _config(port: int, key: str) -> dict[str, Any]:
    embedder = {
        "provider": "openai",
        "api_base": f"{os.environ['MEMSYS_MODELS_URL']}/v1",
        "api_key": "unused",
        "model": os.environ["MEMSYS_EMBEDDER"],
        "dimension": int(os.environ["MEMSYS_EMBEDDER_DIMENSION"]),
        "input": "text",
    }
    return {
        # In this mode it holds each caller to the account and user that they name; by default all are root.
        "server": {"host": "127.0.0.1", "port": port, "auth_mode": "trusted", "root_api_key": key, "cors_origins": []},
        "storage": {"workspace": str(Path("workspace").resolve())},
        # Its queue takes this many texts each time it polls; with the default of 10, a bulk write mostly waits.
        "embedding": {"dense": embedder, "max_concurrent": 100},
        "log": {"level": "WARNING"},
    }


if __name__ == "__main__":
    serve(OpenVikingAdapter())
