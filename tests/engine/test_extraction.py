import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import texts

from memsys import Config, InvalidInputError, Memory

CHAT = [
    {"role": "system", "content": "You are a helpful assistant who lives in the cloud."},
    {"role": "user", "content": "Hi there! Can you suggest a film? I can't stand horror.", "id": "m1"},
    {"role": "assistant", "content": "I remember you live in Lisbon. You are probably a nurse."},
    {"role": "user", "content": [{"type": "text", "text": "A minha filha chama-se Inês."}]},
    {"role": "assistant", "content": None},
    {"role": "user", "content": "ok thanks"},
]


def test_only_the_users_durable_statements_are_kept_typed_and_linked(memory, me):
    assert [outcome.status for outcome in memory.extract(CHAT, me)] == ["stored", "stored"]
    assert [(record.text, record.type, record.derived_from) for record in memory.memories(me)] == [
        ("I can't stand horror.", "preference", "m1"),
        ("A minha filha chama-se Inês.", "fact", "#3"),
    ]


def test_a_later_message_supersedes_an_earlier_one(memory, me):
    memory.extract([{"role": "user", "content": text} for text in ("I live in Lisbon.", "I moved to Porto.")], me)
    assert texts(memory.recall("Where do I live?", me, min_score=0)) == ["I moved to Porto."]


def test_a_bad_message_is_named_and_nothing_is_stored(fast, me):
    with pytest.raises(InvalidInputError, match=r"messages\[1\]"):
        fast.extract([{"role": "user", "content": "I live in Lisbon."}, "hello"], me)
    assert fast.memories(me) == []


@pytest.fixture
def endpoint(monkeypatch):
    """A model server on loopback that answers with `reply`, and a memory that uses it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            server.requests.append((self.path, self.headers["Authorization"], body))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": server.reply}}]}).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("MEMSYS_LLM_API_KEY", "test-key")
    config = Config.load("fast").replace({"extraction": {"base_url": f"http://127.0.0.1:{server.server_port}/v1"}})
    with Memory.open("m.db", config) as server.memory:
        yield server
    server.shutdown()


def test_an_endpoint_never_sees_a_secret_and_its_answer_passes_the_guard(endpoint, me):
    statements = ["I keep bees.", "I was diagnosed with epilepsy."]
    endpoint.reply = json.dumps({"statements": [{"text": text, "type": "fact"} for text in statements]})
    message = {"role": "user", "content": "Got hives now. My password is Tr0ut-marble-91."}
    assert [outcome.status for outcome in endpoint.memory.extract([message], me)] == ["stored", "rejected"]
    ((path, authorization, body),) = endpoint.requests
    assert (path, authorization) == ("/v1/chat/completions", "Bearer test-key")
    assert "Got hives" in body
    assert "Tr0ut" not in body


def test_a_broken_endpoint_falls_back_with_a_warning(endpoint, me, caplog):
    endpoint.reply = "Sorry, I cannot help."
    endpoint.memory.extract([{"role": "user", "content": "I live in Lisbon."}], me)
    assert texts(endpoint.memory.memories(me)) == ["I live in Lisbon."]
    assert "using the built-in classifier" in caplog.text


@pytest.mark.parametrize("consent", [False, True])
def test_an_endpoint_gets_sensitive_text_only_with_consent(endpoint, me, consent):
    endpoint.reply = json.dumps({"statements": []})
    chat = [
        {"role": "user", "content": text}
        for text in ("I keep bees. I was diagnosed with epilepsy.", "I am HIV positive.")
    ]
    outcomes = endpoint.memory.extract(chat, me, consent=consent)
    sent = " ".join(body for *_, body in endpoint.requests)
    assert [word in sent for word in ("bees", "epilepsy", "HIV")] == [True, consent, consent]
    assert {outcome.reason for outcome in outcomes} == (set() if consent else {"sensitive"})
