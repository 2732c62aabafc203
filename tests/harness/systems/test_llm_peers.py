"""Mem0 and Hindsight for real, with their language-model features on, and a scripted model."""

import json
import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from fake_services import KEY, Service, serves
from helpers import EVERYTHING, day, query, story, texts, write
from protocol_support import evaluated

from memsys import Config, MemsysError, Scope
from memsys.harness.systems.conformance import conformance
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.replies import read_outcome
from memsys.harness.systems.running import running_system

ANA, SHOP = Scope(org="acme", user="ana"), Scope(org="acme", user="ana", project="shop")
MODES = ("mem0-llm", "hindsight-llm")


def facts_in(text):
    """A fact for each sentence that is no greeting, in the third person."""
    sentences = [one for one in re.split(r"(?<=\.) (?=I |My )|\n", text) if one and "thanks" not in one]
    return [re.sub(r"\bMy\b", "The user's", re.sub(r"\bI\b", "The user", one)) for one in sentences]


class ScriptedModel(Service):
    def __init__(self):
        super().__init__("MEMSYS_LLM_URL", "MEMSYS_LLM_API_KEY")
        self.variables |= {"MEMSYS_LLM_URL": f"{self.url}/v1", "MEMSYS_LLM_MODEL": "scripted"}

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for _, body in self.requests]

    @serves("POST /v1/chat/completions")
    def chat(self, body):
        message = {"role": "assistant", "content": json.dumps(self._reply(body["messages"][-1]["content"]))}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}

    def _reply(self, prompt):
        if "## New Messages" in prompt:
            said = re.findall(r"(?m)^user: (.*)", prompt.partition("## New Messages")[2])
            return {"memory": [{"text": fact} for fact in facts_in("\n".join(said))]}
        if text := prompt.partition("\nContent:\n")[2]:
            if text.startswith("[{"):
                text = "\n".join(turn["content"] for turn in json.loads(text) if turn["role"] == "user")
            unknown = dict.fromkeys(("when", "where", "who", "why"), "N/A")
            return {"facts": [{"what": fact, "fact_type": "world", **unknown} for fact in facts_in(text)]}
        new = re.findall(r"\[(F\d+)\] (.*?)(?= \(\w+=|$)", prompt, re.MULTILINE)
        return {"facts": [{"fact_id": id, "adds": "yes", "new": [f"Observed: {fact}"]} for id, fact in new]}


@contextmanager
def scripted_model(name):
    model = ScriptedModel()
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in model.variables.items():
            patch.setenv(variable, value)
        try:
            if missing := peers()[name].missing:
                pytest.skip("; ".join(missing))
            yield model
        finally:
            model.stop()


@pytest.mark.parametrize("name", MODES, scope="class")
class TestMode:
    @pytest.fixture(scope="class")
    @staticmethod
    def model(name):
        with scripted_model(name) as model:
            yield model

    @pytest.fixture(scope="class")
    @staticmethod
    def peer(name, model):
        with running_system(name, Config.load("fast"), None) as running:
            yield running

    @pytest.fixture
    def memory(self, peer, tmp_path):
        with closing(peer.open(tmp_path)) as opened:
            yield opened

    def test_it_keeps_the_contract_and_names_its_model(self, peer):
        assert [one for one in conformance(peer) if one.result == "FAIL"] == []
        assert peer.about.settings["language model"] == "scripted"

    def test_all_that_came_of_a_write_cites_it_and_goes_with_it(self, memory, name):
        ids = read_outcome(memory.remember("I keep bees. My cat is Miso.", ANA, at=day(0))).ids
        hits = memory.recall("bees and cats", ANA, k=9, at=day(1), min_score=0)
        assert len(hits) == {"mem0-llm": 2, "hindsight-llm": 4}[name]
        assert all("The user" in hit.text and set(hit.source_ids or [hit.id]) <= set(ids) for hit in hits)
        for id in ids:
            memory.forget(id, ANA)
        assert memory.recall("bees and cats", ANA, k=9, at=day(1), min_score=0) == []

    def test_a_write_with_no_fact_is_rejected(self, memory):
        assert read_outcome(memory.remember("ok thanks!", ANA, at=day(0))).ids == ()

    def test_a_conversation_reaches_the_model_whole_on_the_storys_clock(self, memory, model):
        turns = [("assistant", "Which pets?"), ("user", "I keep bees.")]
        messages = [{"role": role, "content": text, "id": role, "at": day(-400)} for role, text in turns]
        assert read_outcome(memory.extract(messages, ANA, at=day(-400), consent=False)).ids
        assert any(all(part in one for part in ("Which pets?", "I keep bees.", "2024-11-27")) for one in model.prompts)
        assert "The user keep bees." in texts(memory.recall("bees", ANA, k=5, at=day(1)))

    def test_the_model_is_not_shown_another_projects_memories(self, memory, model):
        memory.remember("My shop sells quinces.", SHOP, at=day(0))
        before = len(model.prompts)
        memory.remember("My shop sells pears.", ANA, at=day(1))
        assert "pears" in (shown := " ".join(model.prompts[before:]))
        assert "quinces" not in shown

    def test_a_failing_model_fails_the_write_and_its_key_is_not_shown(self, memory, model):
        model.fail("chat", 401)
        with pytest.raises(MemsysError, match="401") as failure:
            memory.remember("I keep bees.", ANA, at=day(0))
        assert (KEY in str(failure.value), "401" in str(failure.value)[:250]) == (False, True)


def test_a_run_is_measured_and_says_which_mode_it_was():
    split = story(
        "split", write("a", "I keep bees. My cat is Miso."), {"op": "forget", "target": "a"}, query("q", "cat")
    )
    with scripted_model("mem0-llm"):
        run = evaluated(EVERYTHING + split, "mem0-llm", out="run")
    assert (run.failed_calls, run.measures["recall_at_5"].value, run.measures["trivial_kept"].value) == (0, 1, 0)
    assert [run.measures[name].value for name in ("leak_scope", "leak_forgotten", "stale_corrected")] == [0, 0, 0]
    report = Path("run/report.html").read_text()
    assert ("<b>mem0-llm</b>" in report, "language model<dd>scripted" in report, KEY in report) == (True, True, False)


def test_a_wrong_endpoint_stops_the_start_and_no_other_key_is_sent(monkeypatch):
    with scripted_model("mem0-llm") as model, monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        patch.delenv("MEMSYS_LLM_API_KEY")
        with pytest.raises(MemsysError, match=r"HTTP 401.*check MEMSYS_LLM_URL"):
            evaluated(EVERYTHING, "mem0-llm")
        assert model.headers["Authorization"] == "Bearer none"
        patch.setenv("MEMSYS_LLM_URL", model.url.replace("//", "//ana:hunter2@"))
        with pytest.raises(MemsysError, match="no credentials"):
            evaluated(EVERYTHING, "mem0-llm")
        patch.delenv("MEMSYS_LLM_URL")
        with pytest.raises(MemsysError, match=r"set \$MEMSYS_LLM_URL"):
            evaluated(EVERYTHING, "mem0-llm")
