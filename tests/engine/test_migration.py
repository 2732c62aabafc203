"""From the default embedder, of 384 dimensions, to a real model of 768."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from helpers import EVERYTHING, everything, query, save, store_bytes, story, texts, write

from memsys import Config, Memory, MemsysError
from memsys.cli import main
from memsys.core.locations import is_url
from memsys.core.records import key_of
from memsys.engine.lifecycle import migration as migration_module
from memsys.engine.lifecycle.migration import Migration
from memsys.engine.store.store import Store
from memsys.harness.replay.player import Replay
from memsys.models.spec import ModelSpec
from memsys.research.training import fusion, refit
from memsys.research.training.examples.corpus import training_stories

TARGET = ModelSpec(name="sentence-transformers/all-mpnet-base-v2", revision="e8c3b32edf5434bc2275fc9bab85f82640a19130")
FACTS = ["I play the cello.", "My parrot is called Plumvortex.", "I live in Porto.", "I keep bees."]
# An English model cannot take these questions to their memories.
CHINESE = story(
    "chinese",
    *(write(f"m{n}", fact) for n, fact in enumerate(FACTS)),
    *(query(f"q{n}", text, f"m{n}") for n, text in enumerate(["我演奏什么乐器？", "我的鹦鹉叫什么？", "我住在哪里？"])),
)


def states(location):
    with closing(Store.open(location)) as store:
        return {one.dimension: one.state for one in store.embedders.all()}


def test_it_resumes_while_the_store_is_used_and_can_go_back(store, location, me, monkeypatch):
    monkeypatch.setattr(migration_module, "_BATCH", 2)
    ids = [store.remember(fact, me).id for fact in FACTS]
    with closing(Store.open(location)) as opened:
        migration = Migration(opened, store.config, TARGET)
        assert (migration.estimate().memories, migration.estimate().bytes) == (4, 4 * 768 * 4)
        migration.begin(migration.uncalibrated)
        assert next(migration.fill()) == 2
        with opened.reading(me.owner):
            vector = opened.vectors.read(key_of(me.owner), opened.embedders.having("building"))[ids[1]]
    new_vector = vector.astype(">f4" if is_url(location) else "<f4").tobytes()[-64:]
    assert new_vector in store_bytes(location)
    for id in (ids[1], ids[3]):
        store.forget(id, me)
    store.remember("I work at the library.", me)
    assert main(["migrate", "--back", "--store", location]) == 2
    assert states(location) == {384: "active", 768: "building"}
    assert new_vector not in store_bytes(location)
    with closing(Store.open(location)) as opened:
        migration = Migration(opened, store.config, TARGET)
        assert sum(migration.fill()) == 2
        store.remember("My sister Orla is a midwife.", me)
        migration.switch()
    assert states(location) == {384: "standby", 768: "active"}
    store.remember("I drive a red van.", me)
    assert store.adapted_config().models.embedder == TARGET
    store.backup("migrated.bak")
    with Memory.open("restored.db") as restored:
        restored.restore("migrated.bak", no_ledger=True)
        assert len(everything(restored, me)) == 5
        assert texts(restored.recall("What does Orla do?", me, k=1, min_score=0)) == ["My sister Orla is a midwife."]

    for step in ("--back", "--finish"):
        assert main(["migrate", step, "--store", location, "--config", "fast"]) == 0
    assert states(location) == {384: "active", 768: "retired"}
    assert texts(store.recall("What do I drive?", me)) == ["I drive a red van."]
    assert main(["doctor", "--store", location]) == 0
    with pytest.raises(MemsysError, match="memsys migrate other/model@main"):
        Memory.open(location, Config.load().replace({"models": {"embedder": {"name": "other/model"}}}))


def test_the_command_recalibrates_and_switches_only_if_the_gate_passes(fast, me, monkeypatch, capsys):
    # The real curriculum takes many minutes to embed.
    stories = [story for story in training_stories() if story.steps[0].lang == "en"][:4]
    needs = fusion.read_table("examples", "needs")[:20]
    monkeypatch.setattr(refit, "curriculum", lambda **_: [Replay(one, up_to="answers") for one in stories])
    monkeypatch.setattr(fusion, "read_table", lambda *_: needs)
    fast.remember(FACTS[0], me)
    command = ["migrate", TARGET.key, "--config", "fast", "--out", "check"]
    assert main([*command, "--dry-run"]) == 0
    assert "1 memories to embed" in capsys.readouterr().out
    assert main([*command, "--dataset", save(CHINESE, "chinese.jsonl")]) == 1
    assert states("memory.db") == {384: "active"}

    lenient = [f"--margin={name}=1" for name in ("precision", "coverage", "abstention")]
    assert main([*command, "--dataset", save(EVERYTHING), *lenient]) == 0
    assert states("memory.db") == {384: "standby", 768: "active"}
    judged = json.loads(Path("check/after/metrics.json").read_text())["provenance"]["config"]["recall"]["weights"]
    assert fast.adapted_config().recall.weights.model_dump() == judged != fast.config.recall.weights.model_dump()
    with Memory.open("memory.db") as default:
        assert "rerank" in default.recall("What do I play?", me, min_score=0)[0].signals
