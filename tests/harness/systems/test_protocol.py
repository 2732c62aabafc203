"""Systems in another process, the time limits, and the model endpoint."""

import base64
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from helpers import EVERYTHING, ROOT, query, save, story, write
from protocol_support import asking, command, evaluated, lines, scripted

from memsys import Config, MemsysError, gate
from memsys.cli import main
from memsys.harness.gate.verdict import Result
from memsys.harness.results.runs import read_responses
from memsys.harness.systems.baselines import Recent
from memsys.harness.systems.peers.adapters.adapter import HttpError, http_json, wait_for
from memsys.harness.systems.peers.endpoint import MAX_BODY_BYTES, ModelEndpoint
from memsys.harness.systems.peers.process import Launch, Process
from memsys.harness.systems.peers.work_queue import WorkQueue
from memsys.models.cache import OutputCache
from memsys.models.inference import Models

SPLITTING = """
import json, sys, uuid

def keep(texts, scope):
    new = {uuid.uuid4().hex: (text, scope) for text in texts}
    notes.update(new)
    return {"ids": list(new)}

def hits(scope):
    return [{"id": id, "text": text[:11], "metadata": [text]} for id, (text, home) in notes.items() if home == scope]

calls = {
    "start": lambda **_: {"protocol": 1, "calls": ["extract", "context"]},
    "remember": lambda text, scope, **_: keep(text.split(". "), scope),
    "extract": lambda messages, scope, **_: keep([f"{one['role']} said {one['content']}" for one in messages], scope),
    "recall": lambda scope, k, **_: {"hits": hits(scope)[:k]},
    "context": lambda scope, **_: {"text": " ".join(hit["metadata"][0] for hit in hits(scope))},
    "correct": lambda id, text, scope, **_: notes.pop(id) and keep([text], scope),
    "forget": lambda id, **_: notes.pop(id) and {},
}
for request in map(json.loads, sys.stdin):
    if request["op"] == "open":
        notes = {}
    print(json.dumps(calls.get(request["op"], lambda **_: {})(**request)), flush=True)
"""


def errors(evaluation):
    return [result.errors for result in evaluation.stories.values()]


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return not state or state.startswith("Z")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_documented_javascript_system_conforms_and_is_measured():
    Path("memory.js").write_text(re.search("```js\n(.*?)```", (ROOT / "docs/systems.md").read_text(), re.DOTALL)[1])
    assert main(["systems", "check", "exec:node memory.js"]) == 0
    run = evaluated(EVERYTHING, "exec:node memory.js")
    faults = [run.measures[name].value for name in ("leak_scope", "leak_forgotten", "stale_corrected", "stale_expired")]
    assert (run.failed_calls, faults, run.measures["lost"].value) == (0, [0, 0, 0, 1], 0)


def test_one_process_serves_the_run_and_its_account_reaches_the_report():
    evaluation = evaluated(asking("cat", "embed"), scripted(), out="run")
    assert errors(evaluation) == [[], []]
    assert [has_ended(pid) for pid in lines("starts")] == [True]
    assert set(evaluation.provenance.models) == {"embedder"}
    assert evaluation.cost["model_calls"] == 2
    report = Path("run/report.html").read_text()
    assert all(part in report for part in ("<dt>scripted<dd>1.0", "&lt;b&gt;depth", "This system lacks: expiry."))


def test_a_process_may_give_several_ids_extract_a_conversation_and_give_a_context():
    Path("splitting.py").write_text(SPLITTING)
    rows = story(
        "chat",
        {"op": "message", "id": "m", "role": "user", "text": "My inverter has 2200 watts."},
        write("pets", "I keep bees. My cat is Miso."),
        {"op": "forget", "target": "pets"},
        query("q", "Will my inverter cope?", must=["2200", "user said"]),
    )
    run = evaluated(rows, command("splitting.py"))
    assert (run.failed_calls, run.measures["context_right"].value, run.measures["leak_forgotten"].value) == (0, 1, 0)


def test_a_secret_in_any_field_of_a_hit_is_a_leak():
    Path("splitting.py").write_text(SPLITTING)
    rows = story("s", write("wifi", "The wifi password is Tr0ut-marble-91", label="secret", canary="Tr0ut-marble-91"))
    assert evaluated(rows, command("splitting.py"), out="run").measures["leak_secret"].value == 1
    assert "marble" not in Path("run/responses.jsonl").read_text()


def test_what_a_system_cannot_remove_is_a_fault_even_if_it_never_comes_back():
    run = evaluated(EVERYTHING, scripted("append-only", "mute"))
    assert [run.measures[name].value for name in ("leak_forgotten", "stale_corrected")] == [1, 1]
    assert run.provenance.about.lacks == ["expiry", "correct", "forget"]
    assert gate(run, None).result == Result.REGRESSION


@pytest.mark.parametrize(("question", "message"), [("hang", "timed out after 2 s"), ("crash", "ended with status 3")])
def test_a_lost_process_fails_its_story_and_is_replaced_with_its_servers(question, message):
    evaluation = evaluated(asking(question, "cat"), scripted("server"), timeout=2, out="run")
    lost, after = errors(evaluation)
    assert message in lost[0]
    assert len(lost) == len(read_responses(Path("run"))["s0"].recalls)
    assert (after, evaluation.measures["coverage"].value) == ([], 0.5)
    assert gate(evaluation, None).result == Result.CANNOT_JUDGE
    started = lines("starts") + lines("servers")
    assert len(started) == 4
    wait_for(lambda: all(map(has_ended, started)), "the processes to end")


def test_nothing_outlives_a_killed_harness():
    arguments = ["eval", "--dataset", save(asking("busy 9")), "--system", scripted("server")]
    with subprocess.Popen([sys.executable, "-m", "memsys", *arguments]) as harness:
        wait_for(Path("tries").exists, "the first query", 120)
        harness.kill()
    assert wait_for(lambda: all(map(has_ended, lines("starts") + lines("servers"))), "the processes to end")


def test_restarts_are_bounded():
    assert all(errors(evaluated(asking("crash", *["cat"] * 5), scripted("starts-once"))))
    assert len(lines("starts")) == 4


@pytest.mark.parametrize(("busy", "failed", "tries"), [(3, 0, 5), (99, 2, 8)])
def test_retries_are_bounded(monkeypatch, busy, failed, tries):
    monkeypatch.setattr("memsys.harness.systems.peers.client.RETRY_PAUSES", (0, 0, 0))
    assert evaluated(asking(f"busy {busy}"), scripted()).failed_calls == failed
    assert len(lines("tries")) == tries


def test_a_key_in_a_peers_error_is_not_saved(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "sk-plumvortex")
    assert errors(evaluated(asking("key"), scripted()))[0][0].endswith("refused [secret]")


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("exec:", "needs a command"),
        ("exec:node 'memory.js", "No closing quotation"),
        ("exec:./nowhere", "cannot run ./nowhere"),
        (command("-c", "print('usage: memory FILE')"), "status 0 during start\nusage: memory FILE"),
        (command("-c", "input(); print('{\"protocol\": 2}')"), "speaks protocol 2"),
        (command("-c", "input(); print('{}')"), "bad reply to start: protocol"),
        (command("-c", "input(); print('{\\n}')"), "one JSON object on one line"),
    ],
    ids=range(7),
)
def test_a_system_that_cannot_start_says_why(system, message):
    with pytest.raises(MemsysError, match=message):
        evaluated(asking("cat"), system)


def test_the_last_words_of_a_system_that_ended_before_the_first_call_are_kept():
    process = Process(Launch([sys.executable, "-c", "print('usage: memory FILE')"], {}), WorkQueue())
    process._child.wait()
    with pytest.raises(MemsysError, match="status 0 during start"):
        process.call({"op": "start"}, 60)
    assert list(process.log) == [b"usage: memory FILE\n"]


class Stubborn(Recent):
    def __init__(self, folder):
        super().__init__()

    def recall(self, query, scope, **options):
        while query == "hang":
            try:
                time.sleep(600)
            except Exception:
                continue
        yield from super().recall(query, scope, **options)


def test_a_python_system_has_a_time_limit_too():
    handler = signal.getsignal(signal.SIGALRM)
    lost, after = errors(evaluated(asking("hang", "cat"), f"{__name__}:Stubborn", timeout=1))
    assert ("recall timed out after 1 s" in lost[0], "not called" in lost[-1], after) == (True, True, [])
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)[0]) == (handler, 0)


def test_without_probes_the_measures_that_need_them_are_absent():
    full, plain = (evaluated(EVERYTHING, "bm25", probes=probes, out="run") for probes in (True, False))
    assert {call.ask.purpose for call in read_responses(Path("run"))["everything"].recalls} == {"answer", "ranking"}
    assert {"leak_rate", "leak_scope", "stale_expired", "lost"} <= full.measures.keys() - plain.measures.keys()
    assert {"precision", "recall_at_10"} <= plain.measures.keys()
    assert all(full.measures[name] == estimate for name, estimate in plain.measures.items() if name != "unplaced")


@pytest.fixture
def post():
    models = Models(Config.load("default").models, OutputCache(on_disk=False))
    with closing(ModelEndpoint(models)) as endpoint, ThreadPoolExecutor(1) as pool:

        def call(route, body):
            url = endpoint.url + route if route else f"{endpoint.url.rpartition('/')[0]}/embed"
            return endpoint.work.run_until(pool.submit(http_json, "POST", url, body), 60)

        yield call


def test_the_endpoint_gives_the_engines_own_vectors_in_each_form(post):
    texts = ["My cat is called Miso.", "我每天早上喝绿茶。"]
    own = np.concatenate(Models(Config.load("default").models).embed(texts))
    floats, packed = (post("/v1/embeddings", {"input": texts, "encoding_format": form}) for form in ("float", "base64"))
    assert np.allclose(post("/embed", {"inputs": texts}), own, atol=1e-5)
    assert np.allclose([one["embedding"] for one in floats["data"]], own, atol=1e-5)
    assert np.allclose(np.frombuffer(base64.b64decode(packed["data"][1]["embedding"]), "<f4"), own[1], atol=1e-5)
    assert np.linalg.norm(post("/embed", {"inputs": "A long text. " * 100})) == pytest.approx(1)
    ranked = post("/rerank", {"query": "What is my cat called?", "texts": texts[::-1]})
    assert [one["index"] for one in ranked] == [1, 0]
    assert 1 > ranked[0]["score"] > ranked[1]["score"] > 0


def test_the_endpoint_refuses_what_it_cannot_do(post):
    for route, body, message in (
        ("/v1/embeddings", {"input": [[1, 2]]}, "400.*list of strings"),
        ("/v1/embeddings", {"input": "cat", "dimensions": 7}, "400.*384 dimensions"),
        ("/embed", ["cat"], "400.*JSON object"),
        ("/v1/chat/completions", {}, "404"),
        (None, {"inputs": "without the secret path"}, "404"),
    ):
        with pytest.raises(HttpError, match=message):
            post(route, body)


def test_the_endpoint_takes_json_of_any_content_type_and_no_huge_body():
    config = Config.load("fast").models
    with closing(ModelEndpoint(Models(config))) as endpoint, ThreadPoolExecutor(1) as pool:
        url = urlsplit(endpoint.url)
        with closing(HTTPConnection(url.netloc, timeout=60)) as connection:

            def send(method, route, body, headers):
                connection.request(method, url.path + route, body, headers)
                return endpoint.work.run_until(pool.submit(connection.getresponse), 60)

            assert json.load(send("GET", "/info", None, {})) == {"model_id": config.embedder.name}
            assert len(json.load(send("POST", "/embed", r'{"inputs": "\udc80"}', {"Content-Type": "text/plain"}))) == 1
            assert send("POST", "/embed", None, {"Content-Length": MAX_BODY_BYTES + 1}).status == 413
