"""Routes, MCP tools and their fields are kept for good. Add a new one to its list here; never take one out."""

import asyncio

from memsys.serve.http.app import create_app
from memsys.serve.http.middleware import ERRORS
from memsys.serve.mcp import create_server

# A "!" marks what a caller must give. A name with a capital is a shape.
SCOPED = "project session"
RECALL = f"query! {SCOPED} at k min_score types max_sensitivity"
RECORD = """id text type source speaker project session created confirmed valid_until retired state sensitivity
    confidence corrects maybe_replaced_by amended withdrawn_until conflicts_with derived_from"""
OUTCOME = "status id reason redacted"
ROUTES = {
    "POST /v1/remember": (f"text! {SCOPED} at type source speaker confidence expires consent", "Outcome"),
    "POST /v1/extract": (f"messages!:Message {SCOPED} at consent", "Outcomes"),
    "POST /v1/recall": (RECALL, "Hits"),
    "POST /v1/context": (f"{RECALL} max_tokens", "Block"),
    "POST /v1/correct": (f"id! text! {SCOPED} at consent", "Outcome"),
    "POST /v1/forget": (f"id! {SCOPED}", ""),
    "POST /v1/memories": ("view contains offset limit", "Listing"),
    "POST /v1/history": ("id!", "History"),
    "POST /v1/would_forget": ("id!", "History"),
    "POST /v1/resolve": ("id! against", ""),
    "POST /v1/split": ("id!", ""),
    "POST /v1/reinstate": ("id!", ""),
    "POST /v1/approve": ("id!", ""),
    "POST /v1/erase": (f"confirm! {SCOPED}", ""),
    "GET /v1/export": ("", "Export"),
    "POST /v1/flag": ("id! kind! query project other secret", "One"),
    "POST /v1/unflag": ("id!", ""),
    "GET /v1/flags": ("", "Flags"),
    "GET /v1/cases": ("", "application/jsonl"),
    "GET /health": ("", "Health"),
    "GET /metrics": ("", "text/plain"),
    "POST /v1/sandboxes": ("", "Sandbox"),
    "POST /v1/sandboxes/{id}/tokens/{group}/{member}": ("", "SandboxToken"),
    "DELETE /v1/sandboxes/{id}": ("", ""),
}
SHAPES = {
    "Message": "role! content! id at",
    "Outcome": OUTCOME,
    "Outcomes": "outcomes:Outcome withdrawn_until note",
    "Record": RECORD,
    "Hit": f"{RECORD} score signals why",
    "Hits": "hits:Hit",
    "Block": "context",
    "Entry": f"{RECORD} standing rivals:Record wordings:Record replaced_in amended_by",
    "History": "memories:Entry",
    "Listing": "memories:Entry org user total counts projects",
    "Export": "memsys_export org user memories",
    "One": "id",
    "Flag": "id at kind query memory:Record",
    "Flags": "flags:Flag",
    "Health": "status",
    "Sandbox": "id",
    "SandboxToken": "token seconds",
    "Problem": "error message",
}
ERROR_CODES = """400:bad_request 401:unauthorized 403:forbidden 404:not_found 405:method_not_allowed 408:timeout
    413:too_large 421:wrong_host 422:invalid 429:rate_limited 500:internal 503:unavailable"""
TOOLS = {
    "remember": ("text! type source expires", OUTCOME),
    "recall": ("query! k", "note memories:Found"),
    "correct": ("id! text!", OUTCOME),
    "forget": ("id!", "forgotten"),
    "extract": ("messages!:Said session", "outcomes:Outcome withdrawn_until note"),
    "context": ("query!", "context"),
}
TOOL_SHAPES = {
    "Found": "id text type source said score conflicts_with maybe_replaced_by amended",
    "Said": "role! content!",
    "Outcome": OUTCOME,
}


class Surface:
    """Describes JSON schemas in the notation above, and collects the shapes that they refer to."""

    def __init__(self, definitions):
        self.definitions, self.shapes = definitions, {}

    def request(self, schema):
        schema = self.definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        return self.fields(schema, marked=True)

    def fields(self, schema, *, marked):
        required = schema.get("required", ()) if marked else ()
        return " ".join(
            (f"{name}!" if name in required else name)
            + (f":{shape}" if (shape := self.shape(field, marked=marked)) else "")
            for name, field in schema.get("properties", {}).items()
        )

    def shape(self, schema, *, marked=False):
        name = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
        if name and name not in self.shapes:
            self.shapes[name] = self.fields(self.definitions[name], marked=marked)
        return name


def unordered(pinned):
    return {
        name: [set(part.split()) for part in ([parts] if isinstance(parts, str) else parts)]
        for name, parts in pinned.items()
    }


def test_the_routes_are_those_pinned(site):
    document = create_app(site.service, rate=1).openapi()
    surface, routes = Surface(document["components"]["schemas"]), {}
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            replies = route["responses"].get("200", {}).get("content", {})
            reply = " ".join(surface.shape(one["schema"]) or media_type for media_type, one in replies.items())
            routes[f"{method.upper()} {path}"] = surface.request(body), reply
            surface.shape(route["responses"]["4XX"]["content"]["application/json"]["schema"])
    assert unordered(routes) == unordered(ROUTES)
    assert unordered(surface.shapes) == unordered(SHAPES)
    assert {f"{code}:{name}" for code, name in ERRORS.items()} == set(ERROR_CODES.split())


def test_the_mcp_tools_are_those_pinned(fast, me):
    tools, shapes = {}, {}
    for tool in asyncio.run(create_server(fast, me).list_tools()):
        surface = Surface(tool.input_schema.get("$defs", {}) | tool.output_schema.get("$defs", {}))
        tools[tool.name] = surface.request(tool.input_schema), surface.fields(tool.output_schema, marked=False)
        shapes |= surface.shapes
    assert (unordered(tools), unordered(shapes)) == (unordered(TOOLS), unordered(TOOL_SHAPES))
