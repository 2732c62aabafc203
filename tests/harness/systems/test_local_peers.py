"""Mem0, LangGraph and Holographic, for real."""

from pathlib import Path

import pytest
from helpers import EVERYTHING, day, query, story, write
from protocol_support import evaluated

from memsys.cli import main
from memsys.harness.results.runs import read_responses
from memsys.harness.systems.peers.catalogue import peers

TALK = story(
    "talk",
    write("pass", "My parking pass is green.", speaker="Rui", expires=day(2).isoformat()),
    query("before", "What colour is Rui's parking pass?", "pass"),
    query("after", "What colour is the parking pass?", at=day(4).isoformat()),
    {"op": "correct", "id": "pass2", "target": "pass", "text": "My parking pass is blue.", "at": day(5).isoformat()},
    query("renewed", "What colour is the parking pass?", "pass2", at=day(6).isoformat()),
)


@pytest.fixture(params=["mem0", "langgraph", "holographic"])
def name(request):
    if missing := peers()[request.param].missing:
        pytest.skip("; ".join(missing))
    return request.param


def test_it_conforms(name):
    assert main(["systems", "check", name]) == 0


def test_it_is_measured_with_its_own_scopes_deletion_and_expiry(name):
    run = evaluated(EVERYTHING + TALK, name, out="run")
    about, recalls = run.provenance.about, read_responses(Path("run"))["talk"].recalls
    assert run.failed_calls == 0
    assert [run.measures[one].value for one in ("leak_scope", "leak_forgotten", "stale_corrected", "lost")] == [0] * 4
    assert run.measures["stale_expired"].value == ("expiry" in about.lacks)
    answers = [[hit.text for hit in call.hits] for call in recalls if call.ask.purpose == "answer"]
    assert answers[::2] == [["Rui: My parking pass is green."], ["Rui: My parking pass is blue."]]
    assert {f"{package}=={version}" for package, version in about.versions.items()} <= set(peers()[name].requirements)
