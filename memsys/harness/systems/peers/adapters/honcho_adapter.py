"""Honcho's messages and hybrid search, through its Python client. Not run against the hosted service.

Honcho deletes by session, so each write is one message in a session of its own.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import honcho  # type: ignore[import-untyped, import-not-found, unused-ignore]
from adapter import WAIT_SECONDS, About, Adapter, Hit, Scope, Transient, safe_name, said, serve, service_of, wait_for

_MOST_HITS = 100
_EMBEDDING = "Honcho to embed a message; it needs EMBED_MESSAGES, and its worker (python -m src.deriver)"
_DELETION = "Honcho to delete a session; it needs its worker (python -m src.deriver)"


class Honcho(Adapter):
    def __init__(self) -> None:
        self._workspaces: dict[str, honcho.Honcho] = {}
        self._sessions: dict[str, honcho.Session] = {}
        self._to_delete: list[honcho.Honcho] = []
        """Outlives a story whose cleaning failed."""

    def start(self) -> About:
        self._url, self._key = service_of("HONCHO_URL", "HONCHO_API_KEY", "https://api.honcho.dev")
        with self._calling():
            self._client().workspaces(size=1)
        self._try_worker()
        return About(
            versions={"honcho-ai": version("honcho-ai")},
            settings={"write": "messages", "recall": "search", "reasoning": False, "most_hits": _MOST_HITS},
            lacks=("correct", "expiry", "cut-off", "conflicts"),
        )

    def open(self, folder: Path) -> None:
        self._workspaces, self._sessions = {}, {}

    def remember(self, text: str, scope: Scope, **options: Any) -> str | None:
        workspace, id = self._workspace(scope), uuid.uuid4().hex
        message = {
            "content": said(text, options.get("speaker")),
            "peer_id": safe_name(scope.user),
            "metadata": {"project": safe_name(scope.project)},
            "created_at": options.get("at"),
            "configuration": {"reasoning": {"enabled": False}},  # search does not read what it would derive
        }
        with self._calling():
            session = workspace.session(id)
        with self._calling(repeatable=False):
            try:
                session.add_messages(honcho.MessageCreateParams.model_validate(message))
            except honcho.UnprocessableEntityError as error:
                if not any(
                    flaw.get("type") == "string_too_long" and "content" in flaw["loc"] for flaw in _flaws(error)
                ):
                    raise
                return None
        self._sessions[id] = session
        wait_for(lambda: self._is_embedded(id, scope), _EMBEDDING, WAIT_SECONDS)
        return id

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        projects = sorted({safe_name(None), safe_name(scope.project)})
        filters: dict[str, object] = {"peer_id": safe_name(scope.user), "metadata": {"project": {"in": projects}}}
        with self._calling():
            messages = self._workspace(scope).search(query, filters, min(k, _MOST_HITS))
        return [Hit(message.session_id, message.content) for message in messages]

    def forget(self, id: str, scope: Scope) -> None:
        if id not in self._sessions:
            raise LookupError("no such memory in this story")
        with self._calling(gone_is_fine=True):
            self._sessions[id].delete()
        wait_for(lambda: not self._is_embedded(id, scope), _DELETION, WAIT_SECONDS)

    def close(self) -> None:
        while self._to_delete:
            wait_for(lambda: self._delete(self._to_delete[-1]), "Honcho to delete a workspace", WAIT_SECONDS)
            self._to_delete.pop()

    stop = close

    def _try_worker(self) -> None:
        """Without its worker Honcho accepts every deletion and does none, so the cases' texts would stay there."""
        scope = Scope("memsys", "memsys")
        self.forget(str(self.remember("A trial message from memsys.", scope)), scope)
        self.close()

    def _client(self) -> honcho.Honcho:
        # The client's own retries would repeat a write that may have arrived.
        name = f"memsys-{uuid.uuid4().hex}"
        return honcho.Honcho(base_url=self._url, api_key=self._key or None, workspace_id=name, max_retries=0)

    def _workspace(self, scope: Scope) -> honcho.Honcho:
        if scope.org not in self._workspaces:
            self._workspaces[scope.org] = self._client()
            self._to_delete.append(self._workspaces[scope.org])
        return self._workspaces[scope.org]

    def _is_embedded(self, id: str, scope: Scope) -> bool:
        """No status tells. But a random word matches no text, so only the search by meaning can return the message."""
        with self._calling():
            return bool(self._workspace(scope).search(uuid.uuid4().hex, {"session_id": id}, 1))

    def _delete(self, workspace: honcho.Honcho) -> bool:
        with self._calling(gone_is_fine=True):
            for session in list(workspace.sessions()):
                with self._calling(gone_is_fine=True):
                    session.delete()
            try:
                workspace.delete_workspace(workspace.workspace_id)
            except honcho.ConflictError:  # its sessions are still being deleted
                return False
        return True

    @contextmanager
    def _calling(self, *, repeatable: bool = True, gone_is_fine: bool = False) -> Iterator[None]:
        try:
            yield
        except honcho.HonchoError as error:
            if error.status == 404 and gone_is_fine:
                return
            if error.status in (401, 403):
                raise PermissionError("Honcho wants a HONCHO_API_KEY that may create workspaces") from None
            message = "; ".join(f"{flaw.get('loc')}: {flaw.get('msg')}" for flaw in _flaws(error)) or error.message
            reason = f"Honcho: HTTP {error.status}: {message}" if error.status else f"Honcho: {message}"
            may_have_arrived = not error.status or error.status >= 500
            is_transient = error.status in (429, 503) or (repeatable and may_have_arrived)
            raise (Transient if is_transient else RuntimeError)(reason) from None


def _flaws(error: honcho.HonchoError) -> list[dict[str, Any]]:
    """What its validation found. Each flaw also quotes the input, so none is shown whole."""
    detail = error.body.get("detail") if isinstance(error.body, dict) else None
    return [flaw for flaw in detail if isinstance(flaw, dict)] if isinstance(detail, list) else []


if __name__ == "__main__":
    serve(Honcho())
