"""The load test runs on real servers, and each of its checks can fail."""

import uuid
from dataclasses import replace

import psycopg
import pytest
import urllib3

from benchmarks.load.measure import measure
from benchmarks.load.report import section
from benchmarks.load.traffic import Person
from memsys.core.records import Outcome


def test_two_servers_under_load_keep_their_promises(server, tmp_path):
    load = measure(tmp_path, server.url(), quick=True)
    assert load.faults == 0
    assert load.mixed["recall"].calls > load.mixed["remember"].calls > 0 < load.alone["forget"].latency.calls
    assert load.alone["cold_recall"].server_cpu_seconds > 0 and load.alone["remember"].database_cpu_seconds is not None
    assert load.bytes_per_memory > 384 * 4 > load.bytes_per_owner > 32
    with psycopg.connect(server.url()) as db:
        assert db.execute("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'memsys_load%'").fetchall() == []

    assert "check: passed" in section(load) and "FAILED" in section(replace(load, lost_writes=1))
    # 100,000 active owners make 61 calls each: 212 a second at the peak, or 4.2 cores at 10 ms and half use.
    cost = replace(load.alone["recall"], server_cpu_seconds=0.01, database_cpu_seconds=None)
    text = section(replace(load, alone=dict.fromkeys(load.alone, cost), bytes_per_memory=3000, bytes_per_owner=1000))
    assert all(row in text for row in ("a core each | 5 | 5 |", "cores | not measured |", "replicas | 61 |"))


def faults_of(sites, token):
    person = Person([urllib3.connection_from_url(site.url) for site in sites], token, [], seed=0)
    for _ in range(6):
        person.play_round()
    person.audit()
    return set(+person.faults)


@pytest.mark.parametrize("fault", [None, "cross_owner_hits", "lost_writes", "forgotten_returned", "failed_requests"])
def test_each_check_finds_its_fault(start, me, monkeypatch, fault):
    sound, other = start(), start()
    other.memory.remember("I lent the tent to Marta.", bens := replace(me, user="ben"))
    recall, seen = other.memory.recall, []

    def never_forgetting(**arguments):
        seen.extend(recall(**arguments))
        return seen

    name, faulty = {
        None: ("recall", recall),
        "cross_owner_hits": ("recall", lambda **given: recall(**given) + recall("tent", bens, min_score=0)),
        "lost_writes": ("remember", lambda **_: Outcome("stored", uuid.uuid4().hex, "", False)),
        "forgotten_returned": ("recall", never_forgetting),
        "failed_requests": ("recall", None),
    }[fault]
    monkeypatch.setattr(other.memory, name, faulty)
    # Forgetting a write that was lost fails too.
    found = faults_of([sound, other], sound.client().token) - {fault == "lost_writes" and "failed_requests"}
    assert found == {fault} - {None}
