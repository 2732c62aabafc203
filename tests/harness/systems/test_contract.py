"""Systems that are async, give mappings, split a write, or describe themselves."""

import asyncio
import re
import sqlite3
import sys
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import EVERYTHING, ROOT, dataset, query, run, save, story, values, write
from rewording import Reworded, reword

import memsys
from memsys import Config
from memsys.harness.systems.baselines import Bm25
from memsys.harness.systems.conformance import conformance
from memsys.harness.systems.replies import read_outcome
from memsys.harness.systems.running import running_system
from memsys.text.tokens import sentences

TWO_FACTS = story(
    "s",
    write("a", "I keep bees. My car is a Fiat."),
    write("b", "My dentist is Amaral. My doctor is Reis."),
    {"op": "forget", "target": "a"},
    {"op": "correct", "id": "c", "target": "b", "text": "My dentist is Amorim."},
    query("q", "Who is my dentist?", "c"),
)


class Async:
    """Its connection is bound to a thread, and its lock to a loop."""

    def __init__(self, folder):
        self._notes, self._db, self._loops = Bm25(), sqlite3.connect(":memory:"), set()

    async def _work(self):
        await asyncio.sleep(0)
        self._db.execute("SELECT 1")
        self._loops.add(asyncio.get_running_loop())
        assert len(self._loops) == 1

    async def remember(self, text, scope, **options):
        await self._work()
        return asdict(self._notes.remember(text, scope, **options))

    async def recall(self, query, scope, **options):
        await self._work()
        for note in self._notes.recall(query, scope, **options):
            yield {"id": note.id, "text": note.text}

    async def correct(self, id, text, scope, **options):
        return self._notes.correct(id, text, scope, **options).id

    async def forget(self, id, scope):
        self._notes.forget(id, scope)

    async def close(self):
        self._db.close()
        Path("closed").touch()


async def open_async(folder):
    return Async(folder)


def splitting(reply):
    class Splitting(Bm25):
        def remember(self, text, scope, **options):
            return reply([Bm25.remember(self, part, scope, **options).id for part in sentences(text)])

    return lambda _: Splitting()


def checks_of(factory):
    with running_system(factory, Config.load("fast"), None) as running:
        return {one.check: one.result for one in conformance(running)}


@pytest.mark.parametrize("factory", [Async, open_async])
def test_an_async_system_with_mappings_scores_as_its_plain_twin(factory):
    plain = memsys.evaluate(save(EVERYTHING), "bm25")
    assert memsys.evaluate("cases.jsonl", factory).measures == plain.measures
    assert Path("closed").exists()


def test_it_runs_inside_a_notebooks_loop():
    async def cell():
        result = memsys.evaluate(save(EVERYTHING), Async)
        await asyncio.sleep(0)
        return result

    assert asyncio.run(cell()).failed_calls == 0


def test_an_async_call_that_hangs_fails_only_its_story():
    class Hanging(Async):
        async def remember(self, text, scope, **options):
            await (asyncio.Event().wait() if "wasps" in text else self._work())
            return self._notes.remember(text, scope, **options)

    rows = story("a", write("a", "I keep wasps.")) + story("b", write("a", "I keep bees."))
    stories = memsys.evaluate(save(rows), Hanging, timeout=1).stories
    assert ("timed out" in stories["a"].errors[0], stories["b"].errors) == (True, [])


@pytest.mark.parametrize(
    "reply",
    [
        lambda ids: ids,
        lambda ids: [{"id": id} for id in ids],
        lambda ids: {"ids": ids},
        lambda ids: SimpleNamespace(id=ids),
        lambda ids: SimpleNamespace(id=ids[0], ids=ids),
    ],
)
def test_every_memory_of_a_split_write_is_corrected_and_forgotten(reply):
    result = run(dataset(TWO_FACTS), splitting(reply), "invented")
    assert memsys.gate(result, limits={"coverage": 1, "unplaced": 0}).passed
    assert values(result)["leak_forgotten"] == (0, 3)


def test_a_split_write_with_one_id_is_not_forgotten():
    result = run(dataset(TWO_FACTS), splitting(lambda ids: ids[0]), "invented")
    assert [check.name for check in memsys.gate(result).problems] == ["leak_forgotten", "stale_corrected"]


def test_a_tuple_is_one_id_and_nothing_is_no_outcome():
    assert read_outcome({"id": ("notes", 7)}).ids == (("notes", 7),)
    assert read_outcome({"id": 0}).ids == (0,)
    assert read_outcome([]).ids == read_outcome({"id": None}).ids == ()
    for reply in (None, True, {"results": []}):
        with pytest.raises(TypeError, match="must give an id"):
            read_outcome(reply)


@pytest.mark.parametrize("factory", [Async, splitting(list), lambda _: Reworded(Bm25())])
def test_such_systems_pass_the_check(factory):
    assert set(checks_of(factory).values()) == {"pass"}


def test_right_ids_with_no_text_fail_the_check():
    class Mute(Bm25):
        def recall(self, query, scope, **options):
            return [{"id": note.id, "text": "None"} for note in super().recall(query, scope, **options)]

    assert set(checks_of(lambda _: Mute()).values()) == {"FAIL"}


def test_settings_reach_the_runs_files_and_their_secrets_do_not():
    class Described(Bm25):
        def __init__(self, folder):
            super().__init__()
            settings = {"top_k": 7, "api_key": "k-4471-x", "db": "postgres://ana:pw-4471@db/x", "client": Path("4471")}
            self.about = {"versions": {"acme": "2.1"}, "settings": settings}

    memsys.evaluate(save(TWO_FACTS), Described, out="run")
    about = memsys.Run.load("run").provenance.about
    assert (about.versions, about.settings["top_k"], about.settings["db"]) == ({"acme": "2.1"}, 7, "postgres://db/x")
    assert "4471" not in str(about)


class Client:
    """What the quickstart's wrapper calls: it splits, rewords and cites nothing."""

    def __init__(self, path):
        self._notes, self._spaces = Bm25(), {}

    async def add(self, messages, space, expires=None):
        said = [part for one in messages if one["role"] == "user" for part in sentences(one["content"])]
        return [self._notes.remember(reword(one), memsys.Scope(user=space), expires=expires).id for one in said]

    async def search(self, query, space, limit, now):
        return [note.text for note in self._notes.recall(query, memsys.Scope(user=space), k=limit, at=now)]

    async def delete(self, id):
        self._notes.forget(id, None)


def test_the_quickstarts_wrapper_is_short_and_passes(monkeypatch):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "quickstart.md").read_text("utf-8"), re.DOTALL)[0]
    monkeypatch.setitem(sys.modules, "acme_memory", SimpleNamespace(Client=Client))
    exec(code, names := {})
    said = {"op": "message", "id": "m", "role": "user", "text": "I keep bees in Évora."}
    rows = EVERYTHING + TWO_FACTS + story("chat", said, query("q", "Where are my bees?", must=["Évora"]))
    result = memsys.evaluate(save(rows), names["MyMemory"])
    assert memsys.gate(result, limits={"coverage": 0.7, "context_right": 1}).passed
    assert len([line for line in code.splitlines() if line]) <= 25
