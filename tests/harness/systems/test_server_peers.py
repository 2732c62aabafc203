"""Hindsight and OpenViking, each on its real server."""

from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from memsys import MemsysError, Scope
from memsys.engine.config import Config
from memsys.harness.systems.conformance import conformance
from memsys.harness.systems.peers.adapters.adapter import wait_for
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.running import running_system

psutil = pytest.importorskip("psutil")

NOW = datetime(2025, 3, 3, tzinfo=UTC)
ANA = Scope(org="acme", user="ana")
SERVERS = ("hindsight", "openviking")


def started(name, preset="fast"):
    if missing := peers()[name].missing:
        pytest.skip(f"{name}: {'; '.join(missing)}")
    return running_system(name, Config.load(preset), None)


def texts(memory, query, scope=ANA, **options):
    return [hit.text for hit in memory.recall(query, scope, **{"k": 5, "at": NOW} | options)]


def processes_of(name):
    """The adapter, then its servers, of which PostgreSQL is a daemon and no descendant."""
    (adapter,) = [child for child in psutil.Process().children() if f"{name}_adapter" in " ".join(child.cmdline())]
    processes = [adapter, *adapter.children(recursive=True)]
    homes = {Path(process.cmdline()[-1]) for process in processes if "hindsight_database" in str(process.cmdline())}
    pid_files = [file for home in homes for file in home.rglob("postmaster.pid")]
    assert len(pid_files) == (name == "hindsight")
    return processes + [psutil.Process(int(file.read_text().split()[0])) for file in pid_files], homes


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="class")
def peer(name):
    with started(name) as running:
        yield running


@pytest.fixture
def story(peer, tmp_path):
    with closing(peer.open(tmp_path)) as opened:
        yield opened


@pytest.mark.parametrize("name", SERVERS, scope="class")
class TestServer:
    def test_it_keeps_the_contract_and_lacks_only_expiry(self, peer):
        findings = [finding for finding in conformance(peer) if finding.result != "pass"]
        assert [(finding.check, finding.result) for finding in findings] == [("expiry", "lacks")], findings

    def test_a_cut_off_applies_unless_min_score_is_0(self, story, name):
        story.remember("My cat is called Miso.", ANA, at=NOW)
        query = "Quarterly revenue of semiconductor exporters"
        assert texts(story, query) == ([] if name == "hindsight" else ["My cat is called Miso."])
        assert texts(story, query, min_score=0.7) == []
        assert texts(story, query, min_score=0) == ["My cat is called Miso."]

    def test_a_correction_stays_in_its_project(self, story):
        shop = replace(ANA, project="shop")
        id = story.remember("The shop opens at nine.", shop, at=NOW).id
        story.correct(id, "The shop opens at ten.", ANA, at=NOW)
        assert texts(story, "When does the shop open?", shop) == ["The shop opens at ten."]
        assert texts(story, "When does the shop open?", min_score=0) == []

    def test_another_user_can_neither_correct_nor_forget(self, story):
        id, ben = story.remember("My cat is called Miso.", ANA, at=NOW).id, replace(ANA, user="ben")
        with pytest.raises(MemsysError):
            story.correct(id, "My cat is called Tofu.", ben, at=NOW)
        with pytest.raises(MemsysError):
            story.forget(id, ben)
        assert texts(story, "What is my cat called?") == ["My cat is called Miso."]

    def test_a_text_with_no_word_fails_no_call(self, story):
        story.remember("👍", ANA, at=NOW)
        assert texts(story, "👍") in ([], ["👍"])

    def test_servers_listen_on_loopback_alone(self, peer, name):
        processes, _ = processes_of(name)
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert (
            {"127.0.0.1"}
            <= {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"}
            <= {"127.0.0.1", "::1"}
        )

    def test_a_killed_adapter_leaves_no_server_and_no_database(self, peer, name):
        """Last, since the others share this adapter."""
        processes, homes = processes_of(name)
        processes[0].kill()
        wait_for(lambda: not any(map(is_alive, processes)), "the servers to end")
        wait_for(lambda: not any(home.exists() for home in homes), "the database's folder to go")


def test_hindsight_uses_the_reranker_and_the_storys_clock_and_ignores_the_users_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HINDSIGHT_API_ENABLE_RERANKING", "false")
    with started("hindsight", "default") as running, closing(running.open(tmp_path)) as story:
        ages = (300, 1, 150)
        ids = [story.remember("I water the ferns.", ANA, at=NOW - timedelta(days=age)).id for age in ages]
        assert [hit.id for hit in story.recall("I water the ferns.", ANA, k=3, at=NOW)] == [ids[1], ids[2], ids[0]]
        assert set(running.models) == {"embedder", "reranker"}
        assert "20 candidates" in running.about.settings["reranker"]
