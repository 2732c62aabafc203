"""The REST API of RetainDB Server, whose Cloud and Local editions may differ. Not run against the live service.

A search reads one RetainDB project, so that is the story, and memsys' projects are tags.
"""

import uuid
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

from adapter import (
    WAIT_SECONDS,
    About,
    Adapter,
    Hit,
    HttpError,
    Scope,
    Transient,
    http_json,
    safe_name,
    said,
    serve,
    service_of,
    wait_for,
)

_MOST_HITS = 50
_MOST_DELETED = 500
# RetainDB guesses the other types.
_TYPES = {"fact": "factual", "preference": "preference", "decision": "decision"}


def _instant(at: datetime) -> str:
    """The server refuses an offset, even +00:00."""
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class RetainDb(Adapter):
    def __init__(self) -> None:
        self._ids: list[str] = []
        self._speakers: dict[str, str | None] = {}
        self._to_delete: dict[str, list[str]] = {}
        """Each project's memories. Outlives a story whose cleaning failed."""

    def start(self) -> About:
        url, self._key = service_of("RETAINDB_BASE_URL", "RETAINDB_API_KEY", "https://api.retaindb.com")
        self._url = url.rstrip("/")
        self._call("GET", f"memory/{uuid.uuid4()}", fine=404)  # tries the key, and reads nobody's data
        return About(
            versions={"retaindb-api": "v1"},
            settings={"write_mode": "sync", "scope_target": "USER", "profile": "quality", "most_hits": _MOST_HITS},
            lacks=("expiry", "cut-off", "conflicts"),
        )

    def open(self, folder: Path) -> None:
        self._project, self._ids = f"memsys-{uuid.uuid4().hex}", []
        self._to_delete[self._project] = self._ids

    def remember(self, text: str, scope: Scope, **options: Any) -> str | None:
        optional = {
            "memory_type": _TYPES.get(options.get("type", "")),
            "confidence": options.get("confidence"),
            "document_date": options.get("at") and _instant(options["at"]),
        }
        body = {
            **self._whose(scope),
            "content": said(text, options.get("speaker")),
            "scope_target": "USER",
            "tags": [safe_name(scope.project)],
            "write_mode": "sync",
            **{name: value for name, value in optional.items() if value is not None},
        }
        # The same on a retry, and different when the story itself says something twice.
        answer = self._call("POST", "memory", body, once=safe_name(len(self._ids), body))
        return self._await(answer["memory_id"], options.get("speaker")) if answer else None

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        body = {
            **self._whose(scope),
            "query": query,
            "tags": sorted({safe_name(None), safe_name(scope.project)}),
            "top_k": min(k, _MOST_HITS),
            "question_date": _instant(at),
            "profile": "quality",
            "include_pending": False,  # or the latest writes come first, whatever the query
        }
        results = self._call("POST", "memory/search", body)["results"]
        return [Hit(result["memory"]["id"], result["memory"]["content"], result["similarity"]) for result in results]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str | None:
        body = {"content": said(text, self._speakers.get(id)), "reason": "corrected by its owner", "write_mode": "sync"}
        answer = self._call("PUT", self._route(id), body)
        return self._await(answer["memory"]["id"], self._speakers[id]) if answer else None

    def forget(self, id: str, scope: Scope) -> None:
        self._call("DELETE", self._route(id))

    def close(self) -> None:
        for project, ids in list(self._to_delete.items()):
            while ids:
                self._call("POST", "memory/bulk-delete", {"memory_ids": ids[:_MOST_DELETED]})
                del ids[:_MOST_DELETED]
            self._call("DELETE", f"projects/{project}", fine=404)
            del self._to_delete[project]

    stop = close

    def _whose(self, scope: Scope) -> dict[str, Any]:
        return {"project": self._project, "user_id": safe_name(scope.org, scope.user)}

    def _route(self, id: str) -> str:
        """These routes reach every memory of the account."""
        if id not in self._ids:
            raise LookupError("no such memory in this story")
        return f"memory/{quote(id, safe='')}"

    def _await(self, id: str, speaker: str | None) -> str:
        """Even a synchronous write is embedded later."""
        self._ids.append(id)
        self._speakers[id] = speaker
        route = self._route(id)
        wait_for(lambda: self._call("GET", route)["semantic_status"] == "ready", "RetainDB to embed", WAIT_SECONDS)
        return id

    def _call(self, method: str, route: str, body: object = None, *, fine: int = 0, once: str | None = None) -> Any:
        """None if the status is `fine`, or RetainDB's policy refuses the text. `once` is an idempotency key."""
        headers = {"Authorization": f"Bearer {self._key}", "X-API-Key": self._key} if self._key else {}
        if once:
            headers["Idempotency-Key"] = once
        failure = RuntimeError if method == "PUT" else Transient  # only an update is unsafe to repeat
        try:
            return http_json(method, f"{self._url}/v1/{route}", body, headers=headers)
        except HttpError as error:
            # Any other 422 is about our request, and must not count as a guard at work.
            if error.status == fine or (error.status == 422 and "validation policy" in error.body):
                return None
            if error.status == 401:
                raise PermissionError("RetainDB wants a valid RETAINDB_API_KEY") from None
            reason = f"RetainDB: HTTP {error.status}: {error.body}"
            raise (failure if error.status >= 500 else RuntimeError)(reason) from None
        except (OSError, HTTPException) as error:
            raise failure(f"RetainDB: no answer: {error}") from None


if __name__ == "__main__":
    serve(RetainDb())
