"""A scripted model server on loopback, and the real Hermes pointed at it."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CONFIG = """model: {{default: scripted, provider: custom, base_url: "{url}", context_length: 131072}}
memory: {{nudge_interval: 0}}
skills: {{creation_nudge_interval: 0}}
compression: {{enabled: false}}
agent: {{environment_probe: false}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
model_catalog: {{enabled: false}}
"""


@dataclass
class Session:
    """One message. Each call takes the results so far, and gives the tool and arguments that the model asks for."""

    say: str
    calls: list = field(default_factory=list)
    who: dict = field(default_factory=lambda: {"platform": "cli"})
    answer: str = "Done."
    continues: bool = False
    """It is the next message of the session before."""
    prompt: str = ""
    results: list = field(default_factory=list)

    def reply(self, messages):
        self.prompt = self.prompt or json.dumps(messages, ensure_ascii=False)
        self.results = [_read(one["content"]) for one in messages if one["role"] == "tool"]
        if len(self.results) == len(self.calls):
            return {"content": self.answer}, "stop"
        name, arguments = self.calls[len(self.results)](self.results)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{len(self.results)}", "type": "function", "function": function}
        return {"tool_calls": [call]}, "tool_calls"


def _read(result):
    """Hermes answers a call of a tool that it does not have in plain words."""
    return json.loads(result) if result.startswith("{") else result


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            return self.send_error(404)
        delta, reason = self.server.waiting[0].reply(body["messages"])
        if reason == "stop":
            self.server.waiting.pop(0)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for choice in ({"delta": {"role": "assistant", **delta}}, {"delta": {}, "finish_reason": reason}):
            chunk = {"id": "1", "object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


@contextmanager
def hermes(python, home):
    """Gives a function that plays sessions in one new Hermes process."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        home.mkdir(parents=True)
        (home / "config.yaml").write_text(CONFIG.format(url=url))
        environment = {name: os.environ[name] for name in ("PATH", "OMP_NUM_THREADS") if name in os.environ}
        environment |= {"HOME": str(home.parent), "HERMES_HOME": str(home)}

        def play(name, *sessions):
            server.waiting = list(sessions)
            chats = []
            for one in sessions:
                if not one.continues:
                    chats.append({"say": [], "who": one.who})
                chats[-1]["say"].append(one.say)
            script = json.dumps(chats)
            command = [python, "-P", Path(__file__).with_name("agent_script.py"), url, name]
            done = subprocess.run(command, input=script, env=environment, capture_output=True, text=True, timeout=300)
            assert (done.returncode, server.waiting) == (0, []), done.stdout + done.stderr

        try:
            yield play
        finally:
            server.shutdown()
