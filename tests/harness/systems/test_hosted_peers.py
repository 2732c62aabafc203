"""The peers that need an account or a language model, each through its real adapter and client, against a stand-in."""

import json
import os
import shlex
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import fake_services
import pytest
from fake_services import KEY
from helpers import EVERYTHING, day, save, texts

from memsys import MemsysError, Scope
from memsys.cli import main
from memsys.engine.config import Config
from memsys.harness.systems.contract import UnsupportedError
from memsys.harness.systems.peers import client
from memsys.harness.systems.peers.adapters.adapter import wait_for
from memsys.harness.systems.peers.catalogue import ADAPTERS, peers
from memsys.models.inference import Models

SERVICES = {
    "honcho": fake_services.Honcho,
    "supermemory": fake_services.Supermemory,
    "retaindb": fake_services.RetainDb,
}
ANA, SHOP = Scope(org="acme", user="ana"), Scope(org="acme", user="ana", project="shop")
DENTIST = "My dentist is Dr Amaral."


def only(*names):
    return pytest.mark.parametrize("service", names, indirect=True)


def add(memory, text, scope=ANA):
    return memory.remember(text, scope, type="fact", confidence=1.0, expires=None, at=day(0)).id


def ask(memory, query="dentist", scope=ANA, **options):
    return memory.recall(query, scope, **{"k": 1000, "at": day(1)} | options)


def ids(hits):
    return [id for hit in hits for id in hit.source_ids or [hit.id]]


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HONCHO_", "SUPERMEMORY_", "RETAINDB_", "BYTEROVER_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(client, "RETRY_PAUSES", (0, 0, 0))


@pytest.fixture(params=list(SERVICES))
def service(request, monkeypatch):
    if not peers()[request.param].python:
        pytest.skip(f"run `memsys systems install {request.param}`")
    fake = SERVICES[request.param]()
    fake.name = request.param
    for name, value in fake.variables.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.stop()


@pytest.fixture
def start():
    with ExitStack() as running:

        def started(name):
            models = Models(Config.load("fast").models)
            peer = running.enter_context(client.client_of(peers()[name].launch(), models, 60, needs_dimension=False))
            peer.about = peer.start()
            return peer

        yield started


@pytest.fixture
def peer(service, start):
    return start(service.name)


@pytest.fixture
def story(peer, tmp_path):
    return peer.open(tmp_path)


@pytest.mark.parametrize("name", [*SERVICES, "byterover"])
def test_a_peer_is_labelled_and_is_not_ready_until_its_address_is_given(name):
    assert "not run against the live service" in peers()[name].summary
    with pytest.raises(MemsysError, match=rf"set \${name.upper()}\w*_URL"):
        peers()[name].launch()


def test_a_bad_address_or_key_stops_the_start_and_the_key_is_not_shown(service, start, monkeypatch):
    url, key = service.variables
    for name, value in [(url, service.url.removeprefix("http://")), (key, "sk-one\nsk-two"), (key, "sk-mistaken")]:
        with monkeypatch.context() as changed, pytest.raises(MemsysError, match=name) as refusal:
            changed.setenv(name, value)
            start(service.name)
        assert "sk-" not in str(refusal.value)
    assert len(service.requests) == 1


def test_a_write_is_awaited_and_found_only_in_its_scope(service, story):
    general = add(story, DENTIST)
    assert ids(ask(story)) == [general]
    special = add(story, "O dentist da loja é 王医生.", SHOP)
    assert set(ids(ask(story, scope=SHOP))) == {general, special}
    assert texts(ask(story, "loja", SHOP, k=1)) == ["O dentist da loja é 王医生."]
    for project in (None, "Shop", "*", "none"):
        assert ids(ask(story, scope=Scope(org="acme", user="ana", project=project))) == [general]
    for org, user in [("acme", "Ana"), ("acme", "*"), ("acme", "a/b 安"), ("other", "ana")]:
        assert ask(story, scope=Scope(org=org, user=user, project="shop"), min_score=0) == []


def test_the_time_of_a_write_is_sent(service, story):
    at = datetime.fromisoformat("2025-03-01T00:20+09:00")
    story.remember(DENTIST, ANA, at=at)
    field = {"honcho": "created_at", "supermemory": "date", "retaindb": "document_date"}[service.name]
    assert datetime.fromisoformat(service.items[-1].body[field]) == at


@only("honcho", "retaindb")
def test_a_turn_keeps_its_speaker(service, peer, story):
    id = story.remember(DENTIST, ANA, speaker="Rui", at=day(0)).id
    assert texts(ask(story, "Rui")) == [f"Rui: {DENTIST}"]
    if "correct" not in peer.about.lacks:
        story.correct(id, "My dentist is Dr Amorim.", ANA, at=day(1))
        assert texts(ask(story, "Rui")) == ["Rui: My dentist is Dr Amorim."]


def test_a_blank_text_or_query_fails_no_call(service, story):
    sent = len(service.requests)
    assert (add(story, " \n"), ask(story, ""), len(service.requests)) == (None, [], sent)


@pytest.mark.parametrize("quote", [str, json.dumps, lambda text: [{"msg": "no", "input": text}]], ids=range(3))
@only("honcho", "retaindb")
def test_an_error_does_not_quote_the_text(service, story, quote):
    text = "我的牙医是王医生，他的诊所在南京路上，每周二休息。 It is a quince-coloured house. " * 20
    service.fail("add", 422, reason=quote(text))
    with pytest.raises(MemsysError, match="422") as failure:
        add(story, text)
    assert not any(part in str(failure.value) for part in ("牙医", "u7259", "quince"))


@only("honcho")
def test_honcho_refuses_a_text_over_its_limit(service, story):
    assert (add(story, "bees " * 5001), bool(add(story, "bees " * 5000))) == (None, True)


@only("honcho")
def test_honcho_without_its_worker_does_not_start(service, monkeypatch):
    monkeypatch.syspath_prepend(ADAPTERS)
    adapter = pytest.importorskip("honcho_adapter")
    monkeypatch.setattr(adapter, "WAIT_SECONDS", 0.5)
    service.has_worker = False
    with pytest.raises(TimeoutError, match="delete a session; it needs its worker"):
        adapter.Honcho().start()


def test_correct_and_forget_are_awaited_or_reported_as_lacking(service, peer, story):
    id, cat = add(story, DENTIST), add(story, "My cat is Miso.")
    if "correct" in peer.about.lacks:
        with pytest.raises(UnsupportedError):
            story.correct(id, "My dentist is Dr Amorim.", ANA, at=day(1))
    else:
        id = story.correct(id, "My dentist is Dr Amorim.", ANA, at=day(1)).id
        assert texts(ask(story, min_score=0)) == ["My dentist is Dr Amorim.", "My cat is Miso."]
    story.forget(id, ANA)
    assert ids(ask(story, min_score=0)) == [cat]


def test_other_data_in_the_account_survives(service, start, peer, story, tmp_path):
    other_run = start(service.name).open(tmp_path)
    kept = add(other_run, "My dentist is Dr Neighbour.")
    before = set(service.containers)
    assert ask(story) == []
    add(story, DENTIST)
    ask(story, scope=Scope(org="other", user="ana"))
    for id in (service.theirs.id, kept):
        with pytest.raises(MemsysError, match="no such memory"):
            story.forget(id, ANA)
        with pytest.raises(MemsysError, match=r"no such memory|lacks"):
            story.correct(id, "Changed.", ANA, at=day(1))
    story.close()
    assert service.containers == before
    assert texts(service.held()) == ["My dentist is Dr Other.", "My dentist is Dr Neighbour."]
    assert ask(peer.open(tmp_path)) == []


def test_what_a_failed_cleaning_left_is_removed_later(service, peer, story, tmp_path):
    add(story, DENTIST)
    service.fail("wipe", 400)
    with pytest.raises(MemsysError, match="400"):
        story.close()
    add(peer.open(tmp_path), "This story is cut short.")
    peer.stop()
    assert (service.containers, service.held()) == ({"theirs"}, [service.theirs])


def test_transient_failures_are_retried_and_nothing_is_written_twice(service, story):
    service.fail("add", 429)
    service.fail("add", 503)
    service.fail("search" if service.name == "honcho" else "status", 502)
    id = add(story, DENTIST)
    service.fail("search", 500)
    assert ids(ask(story)) == [id]
    service.fail("wipe", 503)
    story.close()
    assert service.containers == {"theirs"}


def test_a_write_whose_answer_is_lost_is_not_doubled_and_is_cleaned_up(service, story):
    service.fail("add", 504, after=True)
    if service.name == "retaindb":  # it has idempotency keys
        assert add(story, DENTIST)
    else:
        with pytest.raises(MemsysError, match="504"):
            add(story, DENTIST)
    assert texts(service.held()).count(DENTIST) == 1
    story.close()
    assert service.held() == [service.theirs]


def test_a_redirect_is_not_followed(service, story):
    service.fail("search", 307)
    with pytest.raises(MemsysError, match="307"):
        ask(story)
    assert service.requests[-1][0] == "search"


@only("supermemory")
def test_supermemory_keeps_its_own_cut_off_and_reports_a_failed_document(service, story):
    id = add(story, DENTIST)
    assert (ask(story, "car"), ids(ask(story, "car", min_score=0))) == ([], [id])
    service.outcome = "failed"
    with pytest.raises(MemsysError, match="failed to process"):
        add(story, "My cat is Miso.")


@only("retaindb")
def test_retaindb_may_refuse_a_text_and_a_real_repeat_is_no_retry(service, story):
    refusal = {"code": "VALIDATION_ERROR", "message": "Memory write was rejected by canonical validation policy"}
    for route in ("add", "update"):
        service.fail(route, 422, reason=refusal)
    assert add(story, "ok") is None
    assert story.correct(add(story, "I keep bees."), "ok", ANA, at=day(1)).id is None
    service.fail("add", 422, reason={"code": "VALIDATION_ERROR", "message": "unknown field"})
    with pytest.raises(MemsysError, match=r"HTTP 422.*unknown field"):
        add(story, DENTIST)
    assert add(story, DENTIST) != add(story, DENTIST)


def test_a_whole_run_leaves_nothing_behind_and_no_key_in_its_files(service, tmp_path, capfd):
    service.fail("add", 400, holding="Lisbon")  # its message quotes the key
    assert main(["eval", "--dataset", save(EVERYTHING), "--system", service.name, "--out", "run"]) == 0
    measures = json.loads(Path("run/metrics.json").read_text("utf-8"))["measures"]
    assert measures["coverage"]["value"] > 0
    assert measures["leak_scope"]["value"] == measures["leak_forgotten"]["value"] == 0
    assert (service.containers, service.held()) == ({"theirs"}, [service.theirs])
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"trouble with [secret]" in written
    assert KEY.encode() not in written + "".join(capfd.readouterr()).encode()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The stand-in's folder, which is first on the PATH."""
    folder = tmp_path / "desk"
    folder.mkdir()
    command = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("fake_brv.py")), str(folder)])
    (folder / "brv").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "brv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"URL": "http://127.0.0.1/never-called", "MODEL": "small", "KEY": KEY}.items():
        monkeypatch.setenv(f"BYTEROVER_LLM_{name}", value)
    return folder


def test_byterover_maps_files_to_writes_within_a_scope(desk, start, tmp_path):
    peer = start("byterover")
    story = peer.open(tmp_path)
    general, special = add(story, f"--files $(id) {DENTIST}"), add(story, "The shop's dentist is 王医生.", SHOP)
    assert add(story, "ok") is None
    assert texts(ask(story, "--dentist")) == [f"## Narrative\n--files $(id) {DENTIST}"]
    assert set(ids(ask(story, scope=SHOP))) == {general, special}
    assert ids(ask(story, scope=Scope(org="acme", user="ana", project="other"))) == [general]
    assert ask(story, scope=Scope(org="other", user="ana")) == []
    cat = story.remember("My cat is Miso.", ANA, speaker="Rui", at=day(0)).id
    assert texts(ask(story, "Rui")) == ["## Narrative\nRui: My cat is Miso."]
    (desk / "fail-search").touch()
    assert ids(ask(story, "cat", SHOP)) == [cat]
    assert {"correct", "forget"} <= set(peer.about.lacks)
    with pytest.raises(UnsupportedError):
        story.forget(cat, ANA)
    (desk / "fail-curate").touch()
    with pytest.raises(MemsysError, match="brv curate: could not"):
        add(story, DENTIST)
    assert len(list(desk.glob("daemon-*"))) == 1
    story.close()
    assert not list(desk.glob("daemon-*"))


def test_byterover_gets_no_vendor_address_and_none_of_the_users_settings(desk, start, tmp_path, monkeypatch):
    monkeypatch.setenv("BRV_DATA_DIR", str(tmp_path / "theirs"))
    monkeypatch.setenv("OTHER_API_KEY", "sk-unrelated")
    peer = start("byterover")
    assert peer.about.versions == {"byterover-cli": "3.14.0"}
    calls = [json.loads(line) for line in (desk / "calls.jsonl").read_text().splitlines()]
    assert f"--api-key={KEY}" in calls[-1]["words"]
    for call in calls:
        addresses = [value for name, value in call["env"].items() if name.startswith("BRV_") and name.endswith("_URL")]
        assert len(addresses) == 6
        assert all(address.startswith("http://127.0.0.1:") for address in addresses)
        assert not {KEY, "sk-unrelated", str(Path.home())} & set(call["env"].values())
    assert not (tmp_path / "theirs").exists()


def test_byterovers_daemon_ends_after_a_failed_start_or_a_killed_adapter(desk, start, tmp_path):
    (desk / "fail-providers").touch()
    with pytest.raises(MemsysError, match=r"--api-key=\[secret\]"):
        start("byterover")
    assert not list(desk.glob("daemon-*"))
    peer = start("byterover")
    add(peer.open(tmp_path), DENTIST)
    assert list(desk.glob("daemon-*"))
    peer._process.kill()
    assert wait_for(lambda: not list(desk.glob("daemon-*")), "the daemon to end", 30)
