"""Evaluating a running server."""

import time
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import broken
import pytest
from helpers import EVERYTHING, dataset, day, query, run, save, story, values, write

from memsys import Scope
from memsys.cli import main
from memsys.harness.results.runs import Run
from memsys.harness.systems.remote import RemoteMemory, ServerError
from memsys.serve.http import limits, sandboxes

CASES = EVERYTHING + story("again", write("a", "I live in Faro."), query("q", "Which city do I live in?", "a"))
CASES += story(
    "chat",
    {"op": "message", "id": "m", "role": "user", "text": "Hello! I am a vegetarian. How are you?", "session": "s"},
    {"op": "query", "id": "q", "text": "Am I a vegetarian?", "must": ["vegetarian"], "must_not": ["Hello"]},
)


def left_in_sandboxes(site):
    return site.service.sandboxes.memory().store.owners()


def test_a_server_measures_as_the_engine_does_and_real_data_is_untouched(site, monkeypatch, capsys):
    namesake = Scope(user="u1")
    site.memory.remember("I live in Oslo.", namesake)
    before = site.memory.export(namesake)
    monkeypatch.setenv("MEMSYS_TOKEN", token := site.client("evaluation").token)
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda run, folder: run.provenance.system)
    assert main(["eval", "--dataset", save(CASES), "--system", site.url, "--out", "run"]) == 0
    remote, local = Run.load(Path("run")), run(dataset(CASES), broken.Sound, "invented")
    assert (remote.failed_calls, remote.measures, remote.stories) == (0, local.measures, local.stories)
    written = "".join(path.read_text() for path in Path("run").iterdir()) + "".join(capsys.readouterr())
    assert token not in written and "sandbox." not in written and "Oslo" not in written
    assert (left_in_sandboxes(site), site.memory.export(namesake)) == ([], before)
    assert (site.service.store.owners(), site.service.store.tombstones.stored()) == ([namesake.owner], [])


def test_two_processes_that_share_postgresql_serve_one_evaluation(start, spawn, url, tokens):
    site, other = start(url), spawn("--store", url, "--tokens", str(tokens.path))
    assert "#token" not in other.stdout.readline()
    token, urls = site.client("evaluation").token, cycle([site.url, other.url])

    class Balanced(RemoteMemory):
        def _send(self, *arguments):
            self._url = next(urls)
            return super()._send(*arguments)

    remote = run(dataset(CASES), lambda _: Balanced(site.url, token))
    assert (remote.failed_calls, values(remote)) == (0, values(run(dataset(CASES), broken.Sound)))
    assert left_in_sandboxes(site) == site.service.store.owners() == []


def test_a_sandbox_token_is_confined_and_short_lived(site, tokens, connect, monkeypatch):
    evaluator = site.client("evaluation")
    sandbox = evaluator("sandboxes")["id"]
    minted = evaluator(f"sandboxes/{sandbox}/tokens/0/1")["token"]

    def status(token):
        return connect(site.url, token).send("/v1/recall", {"query": "bees"}).status

    other = evaluator(f"sandboxes/{sandbox}/tokens/0/2")["token"]
    with_wrong_signature = f"{other.rpartition('.')[0]}.{minted.rpartition('.')[2]}"
    assert (status(minted), status(other), status(evaluator.token)) == (200, 200, 403)
    assert {status(token) for token in (with_wrong_signature, minted[:-9], "sandbox.", "sandbox.é.é.é")} == {401}
    assert {connect(site.url, minted).send(path, {}).status for path in ("/v1/sandboxes", "/v1/memories")} == {403}
    assert site.client("evaluation").send(f"/v1/sandboxes/{sandbox}/tokens/0/1", {}).status == 404
    assert evaluator.send(f"/v1/sandboxes/{sandbox}/tokens/acme/ana", {}).status == 422
    monkeypatch.setattr(sandboxes, "time", SimpleNamespace(time=lambda: time.time() - sandboxes.TOKEN_SECONDS))
    assert (status(evaluator(f"sandboxes/{sandbox}/tokens/0/1")["token"]), status(minted)) == (401, 200)
    tokens.revoke(tokens.find(evaluator.token).id)
    assert status(minted) == 401


def test_a_sweep_spares_a_live_story_and_clears_an_abandoned_one(site, me, monkeypatch):
    remote = RemoteMemory(site.url, site.client("evaluation").token)
    remote.remember("I take the 6A bus to work.", me, at=day(0), expires=day(2))
    site.memory.sweep()
    site.service.sandboxes.sweep()
    assert len(remote.recall("Which bus do I take?", me, at=day(1))) == 1
    monkeypatch.setattr(sandboxes, "time", SimpleNamespace(time=lambda: time.time() + sandboxes.SANDBOX_SECONDS))
    site.service.sandboxes.sweep()
    assert left_in_sandboxes(site) == []


def test_a_replay_waits_out_the_rate_limit(start, me, monkeypatch):
    monkeypatch.setattr(limits, "EVALUATION_RATE_FACTOR", 1)
    site = start(rate=60)
    remote = RemoteMemory(site.url, site.client("evaluation").token)
    for _ in range(600):
        assert remote.recall("bees", me) == []
        if site.service.metrics.registry.get_sample_value("memsys_refusals_total", {"error": "rate_limited"}):
            return
    pytest.fail("the limit was never reached")


def test_a_wrong_token_or_address_stops_the_run_with_the_cause(site, ana, me, monkeypatch, capsys):
    for token, system, cause in [
        ("", site.url, "set $MEMSYS_TOKEN"),
        ("wrong", site.url, "answered 401"),
        (ana.token, site.url, "role evaluation"),
        (ana.token, f"{site.url}/#token=x", "no credentials"),
    ]:
        monkeypatch.setenv("MEMSYS_TOKEN", token)
        assert main(["eval", "--dataset", save(CASES), "--system", system, "--out", "run"]) == 2
        assert cause in capsys.readouterr().err
    with pytest.raises(ServerError, match="answered 404"):
        RemoteMemory(site.url, site.client("evaluation").token).forget("unknown", me)
