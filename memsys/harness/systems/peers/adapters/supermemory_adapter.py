"""Supermemory's version 5 API, through its Python client. Not run against the live service."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import supermemory
from adapter import WAIT_SECONDS, About, Adapter, Hit, Scope, Transient, serve, service_of, wait_for

_MOST_HITS = 100


def _label(project: str | None) -> str:
    return "none" if project is None else f"in:{project}"


class Supermemory(Adapter):
    def __init__(self) -> None:
        self._namespaces: dict[tuple[str, str], str] = {}
        self._documents: dict[str, str] = {}
        """The namespace of each."""
        self._to_delete: list[str] = []
        """Outlives a story whose cleaning failed."""

    def start(self) -> About:
        url, key = service_of("SUPERMEMORY_BASE_URL", "SUPERMEMORY_API_KEY", "https://api.supermemory.ai")
        if not key:
            raise ValueError("set SUPERMEMORY_API_KEY")
        # Left alone, the client would follow redirects to other hosts, and repeat a write that may have arrived.
        direct = httpx.Client(follow_redirects=False)
        self._client = supermemory.Supermemory(base_url=url, api_key=key, max_retries=0, http_client=direct)
        with self._calling():
            self._client.namespaces.list(limit=1)
        return About(
            versions={"supermemory": version("supermemory")},
            settings={"dreaming": "instant", "search_mode": "hybrid", "most_hits": _MOST_HITS},
            lacks=("expiry", "conflicts"),
        )

    def open(self, folder: Path) -> None:
        self._namespaces, self._documents = {}, {}

    def remember(self, text: str, scope: Scope, **options: Any) -> str:
        namespace = self._namespace(scope)
        # The metadata is for filters. The group keeps one project's facts out of what is learned for another.
        labels: dict[str, Any] = {"project": _label(scope.project)}
        more: dict[str, Any] = {"metadata": labels, "group": labels}
        if at := options.get("at"):
            more["date"] = at.isoformat()
        if speaker := options.get("speaker"):
            more["supporting_context"] = f"Said by {speaker}."
        with self._calling(repeatable=False):
            id = self._client.add(namespace, content=text, dreaming="instant", **more).id
        self._documents[id] = namespace
        return self._await(id)

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        labels = dict.fromkeys([_label(None), _label(scope.project)])
        matches = [{"field": "project", "operator": "eq", "value": label, "case_sensitive": True} for label in labels]
        more: dict[str, Any] = {"filter": {"operator": "or", "operands": matches} if matches[1:] else matches[0]}
        if min_score is not None:
            more["threshold"] = min_score
        namespace, limit, results = self._namespace(scope), min(k, _MOST_HITS), []
        with self._calling(gone_is_fine=namespace not in self._documents.values()):
            results = self._client.search(
                namespace, query=query, limit=limit, search_mode="hybrid", include={"documents": True}, **more
            ).results
        return [
            Hit(
                result.id,
                result.memory or result.chunk or "",
                result.similarity,
                (result.included.document.id,) if result.included and result.included.document else (),
            )
            for result in results
        ]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str:
        with self._calling():
            self._client.documents.update(self._home(id), id, content=text, date=at.isoformat(), dreaming="instant")
        return self._await(id)

    def forget(self, id: str, scope: Scope) -> None:
        with self._calling(repeatable=False):
            errors = self._client.documents.delete(self._home(id), ids=[id]).errors
        if errors:
            raise RuntimeError(f"Supermemory: {errors[0].error}")
        del self._documents[id]

    def close(self) -> None:
        while self._to_delete:
            with self._calling(gone_is_fine=True):
                self._client.namespaces.delete(self._to_delete[-1])
            self._to_delete.pop()

    stop = close

    def _namespace(self, scope: Scope) -> str:
        if (owner := (scope.org, scope.user)) not in self._namespaces:
            self._namespaces[owner] = f"memsys-{uuid.uuid4().hex}"
            self._to_delete.append(self._namespaces[owner])
        return self._namespaces[owner]

    def _home(self, id: str) -> str:
        if id not in self._documents:
            raise LookupError("no such memory in this story")
        return self._documents[id]

    def _await(self, id: str) -> str:
        def is_done() -> bool:
            with self._calling():
                state = self._client.documents.get(self._documents[id], id).system
            if state.status == "failed":
                raise RuntimeError("Supermemory failed to process the document")
            return (state.status, state.dreaming_status) == ("done", "done")

        wait_for(is_done, "Supermemory to process a document", WAIT_SECONDS)
        return id

    @contextmanager
    def _calling(self, *, repeatable: bool = True, gone_is_fine: bool = False) -> Iterator[None]:
        try:
            yield
        except supermemory.APIError as error:
            status = error.status_code if isinstance(error, supermemory.APIStatusError) else None
            if status == 404 and gone_is_fine:
                return
            if status in (401, 403):
                raise PermissionError("Supermemory wants a SUPERMEMORY_API_KEY that may create namespaces") from None
            may_have_arrived = status is None or status >= 500
            is_transient = status in (429, 503) or (repeatable and may_have_arrived)
            raise (Transient if is_transient else RuntimeError)(f"Supermemory: {error.message}") from None


if __name__ == "__main__":
    serve(Supermemory())
