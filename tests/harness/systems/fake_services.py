"""Loopback servers that follow the contracts of Honcho, Supermemory and RetainDB. They rank by shared words.

Background work takes a number of requests, not of seconds, so an adapter that does not wait fails every time.
"""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

KEY = "sk-fake-4f9a1c77e2"
NOW = "2026-01-01T00:00:00Z"
DELAY = 3


class RefusedError(Exception):
    def __init__(self, status, reason):
        self.status, self.reason = status, reason


def require(condition, status, reason):
    if not condition:
        raise RefusedError(status, reason)


def serves(request):
    def mark(method):
        method.request = request.replace("*", "([^/]+)")
        return method

    return mark


def overlap(query, text):
    asked, held = (set(re.findall(r"\w+", one.lower())) for one in (query, text))
    return len(asked & held) / max(1, len(asked))


@dataclass
class Item:
    container: str
    text: str
    body: dict
    ready_at: int
    gone_at: float = float("inf")
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Service:
    """`containers` are the account's workspaces, namespaces or projects."""

    error_field = "error"

    def __init__(self, url_variable, key_variable):
        self.containers, self.items, self.requests, self._faults = {"theirs"}, [], [], []
        self.theirs = Item("theirs", "My dentist is Dr Other.", {}, 0)
        self.items.append(self.theirs)
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.variables = {url_variable: self.url, key_variable: KEY}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, route, status, *, times=1, after=False, holding="", reason=f"trouble with {KEY}"):
        """`after` does the work, and loses the answer. With `holding`, only a request with that text fails."""
        self._faults += [(route, status, after, reason, holding)] * times

    def held(self, container=None):
        return [item for item in self.items if container in (None, item.container) and item.gone_at > self.clock]

    @property
    def clock(self):
        return len(self.requests)

    def answer(self, method, path, headers, body):
        route, arguments = self._find(f"{method} {path}")
        self.requests.append((route, body))
        self.headers = headers
        try:
            require(headers["Authorization"] == f"Bearer {KEY}", 401, f"invalid token: {headers['Authorization']}")
            require(route, 404, "no such route")
            if fault := next((fault for fault in self._faults if fault[0] == route and fault[4] in str(body)), None):
                self._faults.remove(fault)
                if fault[2]:
                    getattr(self, route)(body, *arguments)
                raise RefusedError(fault[1], fault[3])
            return getattr(self, route)(body, *arguments)
        except RefusedError as refusal:
            return refusal.status, {self.error_field: refusal.reason}

    def _find(self, request):
        for route, method in vars(type(self)).items():
            if hasattr(method, "request") and (match := re.fullmatch(method.request, request)):
                return route, [unquote(part) for part in match.groups()]
        return None, []

    def _add(self, container, text, body):
        self.containers.add(container)
        self.items.append(Item(container, text, body, self.clock + DELAY))
        return self.items[-1]

    def _get(self, id, container=None):
        found = [item for item in self.held(container) if item.id == id]
        require(found, 404, "not found")
        return found[0]

    def _ranked(self, container, query):
        ready = [item for item in self.held(container) if item.ready_at <= self.clock]
        return sorted(ready, key=lambda item: -overlap(query, item.text))

    def _drop(self, container):
        require(container in self.containers, 404, "not found")
        self.containers.remove(container)
        self.items = [item for item in self.items if item.container != container]


class Honcho(Service):
    error_field = "detail"

    def __init__(self):
        super().__init__("HONCHO_URL", "HONCHO_API_KEY")
        self._active, self.has_worker = set(), True

    @serves("POST /v3/workspaces/list")
    def workspaces(self, body):
        return self._page([{"id": name, "created_at": NOW} for name in self.containers])

    @serves("POST /v3/workspaces")
    def workspace(self, body):
        self.containers.add(self._checked(body["id"]))
        return 201, {"id": body["id"], "created_at": NOW}

    @serves("POST /v3/workspaces/*/sessions/list")
    def sessions(self, body, workspace):
        return self._page([self._session(*one) for one in self._active if one[0] == workspace])

    @serves("POST /v3/workspaces/*/sessions")
    def session(self, body, workspace):
        self._active.add((workspace, self._checked(body["id"])))
        return 201, self._session(workspace, body["id"])

    @serves("POST /v3/workspaces/*/sessions/*/messages")
    def add(self, body, workspace, session):
        (message,) = body["messages"]
        self._checked(message["peer_id"])
        flaw = {"type": "string_too_long", "loc": ["body", "messages", 0, "content"], "input": message["content"]}
        require(len(message["content"]) <= 25_000, 422, [flaw | {"msg": "String should have at most 25000 characters"}])
        return 201, [self._message(self._add(workspace, message["content"], message | {"session_id": session}))]

    @serves("POST /v3/workspaces/*/search")
    def search(self, body, workspace):
        """The search by words finds a message at once, and the search by meaning once it is embedded."""
        require(1 <= body["limit"] <= 100, 422, "limit")
        found = self._ranked(workspace, body["query"])
        found += [item for item in self.held(workspace) if item not in found and body["query"] in item.text]
        return 200, [self._message(one) for one in found if self._passes(one.body, body["filters"])][: body["limit"]]

    @serves("DELETE /v3/workspaces/*/sessions/*")
    def delete(self, body, workspace, session):
        require((workspace, session) in self._active, 404, "not found")
        self._active.remove((workspace, session))
        for item in self.held(workspace):
            if item.body["session_id"] == session and self.has_worker:
                item.gone_at = self.clock + DELAY
        return 202, {"message": "Session deleted successfully"}

    @serves("DELETE /v3/workspaces/*")
    def wipe(self, body, workspace):
        require(all(one[0] != workspace for one in self._active) and not self.held(workspace), 409, "sessions remain")
        self._drop(workspace)
        return 202, {}

    def _passes(self, value, wanted):
        if not isinstance(wanted, dict):
            return wanted in ("*", value)
        if "in" in wanted:
            return "*" in wanted["in"] or value in wanted["in"]
        return all(self._passes(value.get(name), inner) for name, inner in wanted.items())

    def _checked(self, id):
        require(re.fullmatch("[a-zA-Z0-9_-]{1,100}", id), 422, "bad id")
        return id

    def _page(self, items):
        return 200, {"items": items, "page": 1, "size": 50, "total": len(items), "pages": 1}

    def _session(self, workspace, id):
        return {"id": id, "is_active": True, "workspace_id": workspace, "created_at": NOW}

    def _message(self, item):
        return {"id": item.id, "workspace_id": item.container, "token_count": 1, "created_at": NOW, **item.body}


class Supermemory(Service):
    def __init__(self):
        super().__init__("SUPERMEMORY_BASE_URL", "SUPERMEMORY_API_KEY")
        self.outcome = "done"

    @serves("GET /ns")
    def namespaces(self, body):
        return 200, {"namespaces": [], "pagination": {"currentPage": 1, "totalItems": 0, "totalPages": 0}}

    @serves("POST /ns/*/document")
    def add(self, body, namespace):
        require(re.fullmatch("[a-zA-Z0-9_:-]{1,100}", namespace), 400, "bad namespace")
        return 200, {"id": self._add(namespace, body["content"], body).id, "status": "queued"}

    @serves("GET /ns/*/document/*")
    def status(self, body, namespace, id):
        """A document is done before its memories are."""
        left = self._get(id, namespace).ready_at - self.clock
        system = {
            "status": "queued" if left > 1 else self.outcome,
            "dreamingStatus": "dreaming" if left > 0 else "done",
        }
        return 200, {"id": id, "type": "text", "metadata": {}, "system": system | {"createdAt": NOW, "updatedAt": NOW}}

    @serves("PATCH /ns/*/document/*")
    def update(self, body, namespace, id):
        item = self._get(id, namespace)
        item.text, item.body, item.ready_at = body["content"], item.body | body, self.clock + DELAY
        return 200, {"id": id, "status": "queued"}

    @serves("POST /ns/*/search")
    def search(self, body, namespace):
        require(namespace in self.containers, 404, "no such namespace")
        require(1 <= body["limit"] <= 100, 400, "limit")
        results = [
            {"id": f"mem_{item.id}", "memory": item.text, "similarity": score, "metadata": item.body["metadata"]}
            | ({"included": {"document": {"id": item.id}}} if body["include"]["documents"] else {})
            for item in self._ranked(namespace, body["query"])
            if (score := overlap(body["query"], item.text)) >= body.get("threshold", 0.3)
            and self._passes(item.body["metadata"], body["filter"])
        ]
        return 200, {"results": results[: body["limit"]], "searchTime": 1}

    @serves("DELETE /ns/*/document")
    def delete(self, body, namespace):
        found = [item for item in self.held(namespace) if item.id in body["ids"]]
        for item in found:
            item.gone_at = self.clock
        missing = set(body["ids"]) - {item.id for item in found}
        return 200, {"count": len(found), "errors": [{"id": id, "error": "not found"} for id in missing]}

    @serves("DELETE /ns/*")
    def wipe(self, body, namespace):
        counts = {"deletedDocumentsCount": len(self.held(namespace)), "deletedMemoriesCount": 0}
        self._drop(namespace)
        return 200, {"status": "deleted", "namespace": namespace, **counts}

    def _passes(self, metadata, wanted):
        if wanted["operator"] == "or":
            return any(self._passes(metadata, inner) for inner in wanted["operands"])
        fold = str if wanted.get("caseSensitive") else str.lower
        return fold(metadata[wanted["field"]]) == fold(wanted["value"])


class RetainDb(Service):
    def __init__(self):
        super().__init__("RETAINDB_BASE_URL", "RETAINDB_API_KEY")
        self._answered = {}

    @serves("POST /v1/memory")
    def add(self, body):
        self._check(body, "document_date")
        require(body.get("memory_type") in (None, "factual", "preference", "decision"), 400, "memory_type")
        if (key := self.headers["Idempotency-Key"] or uuid.uuid4()) not in self._answered:
            item = self._add(body["project"], body["content"], body)
            self._answered[key] = 201, {"success": True, "memory_id": item.id, "semantic_status": "pending"}
        return self._answered[key]

    @serves("GET /v1/memory/*")
    def status(self, body, id):
        return 200, {"memory_id": id, "semantic_status": "pending" if self._get(id).ready_at > self.clock else "ready"}

    @serves("PUT /v1/memory/*")
    def update(self, body, id):
        old = self._get(id)
        if body.get("write_mode") != "sync":
            return 202, {"success": True, "job_id": "job"}
        old.gone_at = self.clock
        return 200, {"memory": {"id": self._add(old.container, body["content"], old.body).id, "previous_version": id}}

    @serves("POST /v1/memory/search")
    def search(self, body):
        self._check(body, "question_date")
        require(1 <= body["top_k"] <= 50, 400, "top_k")
        self.containers.add(body["project"])
        results = [
            {"memory": {"id": item.id, "content": item.text}, "similarity": overlap(body["query"], item.text)}
            for item in self._ranked(body["project"], body["query"])
            if (item.body["scope_target"] == "PROJECT" or item.body["user_id"] == body["user_id"])
            and set(item.body["tags"]) & set(body["tags"])
        ]
        return 200, {"results": results[: body["top_k"]]}

    @serves("DELETE /v1/memory/*")
    def delete(self, body, id):
        self._get(id)
        return self.delete_many({"memory_ids": [id]})

    @serves("POST /v1/memory/bulk-delete")
    def delete_many(self, body):
        require(1 <= len(body["memory_ids"]) <= 500, 400, "memory_ids")
        for item in self.held():
            if item.id in body["memory_ids"]:
                item.gone_at = self.clock
        return 200, {"success": True}

    @serves("DELETE /v1/projects/*")
    def wipe(self, body, project):
        self._drop(project)
        return 200, {"deleted": True}

    def _check(self, body, date):
        require(None not in body.values(), 400, "null is not optional")
        require(re.fullmatch(r"[\d-]{10}T[\d:.]+Z", body.get(date, NOW)), 400, date)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        service = self.server.service
        status, answer = service.answer(self.command, urlsplit(self.path).path, self.headers, body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status in (302, 307):
            self.send_header("Location", f"{service.url}/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815
