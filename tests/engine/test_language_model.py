import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from memsys.engine.config import ExtractionConfig
from memsys.engine.extraction.language_model import ask_for_statements

BEES = json.dumps({"statements": [{"text": "I keep bees.", "type": "fact"}]})


def said(content, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}


@pytest.fixture
def ask():
    """Extract from one message through a server on loopback, which gives these replies in turn."""
    script = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, reply = script.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", "0.001")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def call(*replies):
        script.extend(replies)
        return ask_for_statements(
            "Got hives.", [], ExtractionConfig(base_url=f"http://127.0.0.1:{server.server_port}/v1")
        )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield call
        server.shutdown()


@pytest.mark.parametrize(
    "replies",
    [
        [(429, {}), said(BEES)],
        [(400, {"error": {"message": "Unsupported value: 'temperature' does not support 0"}}), said(BEES)],
        [(400, {"error": "'response_format.type' must be 'json_schema' or 'text'"}), said(BEES)],
        [said(f'<think>Perhaps {{"statements": []}}?</think>{BEES}')],
    ],
    ids=["rate limit", "temperature", "response format", "reasoning"],
)
def test_statements_are_had_from_todays_servers(ask, replies):
    assert [(one.text, one.type) for one in ask(*replies)] == [("I keep bees.", "fact")]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (said(f"A first try: {BEES}, but", "length"), "cut at its length limit"),
        (said(f"<think>{BEES}"), "not a list of statements"),
        ((400, {"error": {"message": "cannot read 'Got hives.'"}}), "HTTP 400"),
        (said(BEES.replace("fact", "hives")), "not a list of statements"),
        ((307, {}), "HTTP 307"),
    ],
)
def test_a_failure_is_logged_by_its_cause_and_without_the_text(ask, caplog, reply, cause):
    assert ask(reply, said(BEES)) is None
    assert cause in caplog.text
    assert "hives" not in caplog.text
