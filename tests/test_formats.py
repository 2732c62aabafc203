"""This version opens what every earlier one wrote. Each test works on copies of the samples in fixtures/."""

import json
import re
import runpy
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg
import pytest
from fixtures.make import (
    ANA,
    FILE_ENTRIES,
    FOLDER,
    FORGOTTEN,
    KAI,
    KEPT,
    LI,
    LOCAL,
    MEMORIES,
    OTHERS,
    SCHEMA,
    TOKEN,
    TURNS,
    WORDED,
    version_of,
    write_sessions,
)
from helpers import ROOT, day, run, texts

from memsys import Config, Memory
from memsys.cli import main
from memsys.core.locations import in_schema
from memsys.core.records import key_of
from memsys.engine.fitted.association import association
from memsys.engine.lifecycle import calibration
from memsys.engine.store.store import Store
from memsys.harness.answers.results import Results
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.gate.gate import gate
from memsys.harness.results.runs import Run, read_responses
from memsys.harness.scoring.score import score
from memsys.hermes.files.mirror import MirroredFiles
from memsys.hermes.files.usage import UseCounts
from memsys.hermes.history.search import SessionSearch
from memsys.hermes.plugin.settings import Settings
from memsys.models.adapter import AdaptedEncoder
from memsys.models.download import snapshot
from memsys.models.spec import adapted_spec
from memsys.research.experiment import Experiment
from memsys.research.tuning.results import Study
from memsys.serve.flags import FlagStore
from memsys.serve.tokens import TokenFile

VERSIONS = sorted(FOLDER.glob("format-*"), key=lambda folder: int(folder.name.removeprefix("format-")))

# Caches, logs and unfinished work. A version that cannot read one makes it again.
DISPOSABLE = {
    "models.download:EXPORT_FORMAT",
    "models.cache:CACHE_FORMAT",
    "harness.replay.checkpoint:CHECKPOINT_FORMAT",
    "harness.systems.peers.catalogue:_RECEIPT_FORMAT",
    "hermes.plugin.failures:FORMAT",
}


@pytest.fixture(autouse=True, params=VERSIONS, ids=lambda folder: folder.name)
def samples(request, tmp_path):
    """A later folder holds only the formats that changed, so it is laid over the earlier ones."""
    for folder in VERSIONS[: VERSIONS.index(request.param) + 1]:
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)


def saved(path):
    return json.loads(Path(path).read_bytes())


def assert_holds(whole, part):
    """Later versions may add keys, but lose and change nothing."""
    if isinstance(part, dict):
        for key in part.keys() - {"format", "memsys_export"}:
            assert_holds(whole[key], part[key])
    elif isinstance(part, list):
        for ours, theirs in zip(whole, part, strict=True):
            assert_holds(ours, theirs)
    else:
        assert whole == part


def assert_has_anas_memories(memory):
    export = json.loads(memory.export(ANA))
    assert_holds(export["memories"], MEMORIES)
    assert_holds(export, saved("export.json"))


def assert_is_the_sample_store(location):
    with closing(Store.open(location)) as store, store.reading(ANA.owner):
        key, embedder = key_of(ANA.owner), store.embedders.having("active")
        vectors = store.vectors.read(key, embedder)
        assert vectors.keys() == {one["id"] for one in MEMORIES}
        assert np.allclose([np.linalg.norm(one[0]) for one in vectors.values()], 1, atol=0.02)
        assert [(one.id, one.reason) for one in store.tombstones.stored()] == [(FORGOTTEN["id"], "forget")]
        assert {event.memory for event in store.journal.events(key)} >= {*vectors, FORGOTTEN["id"]}
        assert [(flag.kind, flag.memory, flag.other) for flag in FlagStore(store).of(ANA.owner)] == [
            ("outdated", "tea", "coffee")
        ]
    with Memory.open(location, "fast") as memory:
        assert_has_anas_memories(memory)
        assert_holds(json.loads(memory.export(LI))["memories"], OTHERS)
        assert_holds(
            json.loads(memory.export(KAI))["memories"], WORDED if saved("export.json")["memsys_export"] > 1 else []
        )
        for asked, number, best in (("Quem é o meu dentista?", 20, "amorim"), ("Where do I live?", 1, "lisbon")):
            assert memory.recall(asked, ANA, at=day(number), min_score=0)[0].id == best
        assert memory.import_(json.dumps([FORGOTTEN]), ANA)[0].reason == "forgotten"
        memory.forget(memory.correct("amorim", "O meu dentista é o Dr. Antunes.", ANA, at=day(30)).id, ANA)
        assert len(memory.memories(ANA)) == len(MEMORIES) - 2


def test_every_format_has_a_sample_of_each_version():
    constants = {
        f"{'.'.join(path.relative_to(ROOT / 'memsys').with_suffix('').parts)}:{name}"
        for path in (ROOT / "memsys").rglob("*.py")
        for name in re.findall(r"(?m)^(?:\w+, )*(\w*FORMAT) = .*\d$", path.read_text("utf-8"))
    }
    assert constants == KEPT.keys() | DISPOSABLE, "list each format in KEPT (fixtures/make.py) or in DISPOSABLE"
    wanted = [f"format-{n + 1}/{name}" for one in KEPT for n in range(version_of(one)) for name in KEPT[one]]
    assert [name for name in wanted if not (FOLDER / name).exists()] == [], "run fixtures/make.py"


def test_sqlite_store():
    assert_is_the_sample_store("store.db")


def test_postgresql_store(server):
    with psycopg.connect(server.url(), autocommit=True) as db:
        db.execute(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")
        db.execute(Path("postgresql.sql").read_bytes())
    assert_is_the_sample_store(in_schema(server.url(), SCHEMA))


def test_backup_and_ledger():
    with Memory.open("restored.db", "fast") as memory:
        memory.restore("backup.bak", no_ledger=True)
        assert memory.memories(ANA)[-1].text == FORGOTTEN["text"]
        memory.restore("backup.bak", ledger="ledger.jsonl")
    assert_is_the_sample_store("restored.db")


def test_looking_into_a_backup_leaves_it_as_it_is():
    before = Path("backup.bak").read_bytes()
    with Memory.open("backup.bak", "fast") as memory:
        assert memory.memories(ANA)[-1].text == FORGOTTEN["text"]
    assert Path("backup.bak").read_bytes() == before


def test_export(fast):
    fast.import_(Path("export.json").read_bytes(), ANA)
    assert_has_anas_memories(fast)


def test_configs_and_experiment():
    config, best = Config.load("config.toml"), Config.load("best.toml")
    assert (config.recall.threshold, config.retention_days["turn"], config.models.reranker) == (0.25, 90, None)
    assert "result" not in config.retention_days
    assert (config.orgs["clinic"].keep_sensitive, config.orgs["clinic"].types) == (True, ("fact",))
    written = tomllib.loads(Path("best.toml").read_text("utf-8"))
    if written["format"] == 1:  # these belonged to its models
        del written["models"]["nli"], written["write"]["inference_weight"], written["recall"]["rerank_weights"]
    assert_holds(tomllib.loads(best.to_toml()), written)
    experiment = Path("experiment.toml")
    assert_holds(Experiment.read(experiment).model_dump(), tomllib.loads(experiment.read_text("utf-8")))


def test_fitted_files_and_calibration(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path / "cache"))
    config = calibration.unpack(Path("calibration.zip").read_bytes(), Config.load("fast"))
    assert config.recall.weights.notes["bias"] == -7.5
    for folder in (config.fitted, str(tmp_path / "fitted")):
        assert association(folder).embedder == "tiny@1"
        assert association(folder).direction(np.array([1, 2])).tolist() == [3, 5]
    assert "no part of the engine reads needed.npz" in caplog.text


def test_adapter():
    adapter = AdaptedEncoder.load(snapshot(adapted_spec(Path("adapter.npz")).base), Path("adapter.npz"))
    assert all(np.allclose(one.detach(), 0.5) for one in adapter.parameters() if one.requires_grad)


def test_run_is_read_scored_again_and_judged():
    old, cases = Run.load(Path("run")), load_dataset("cases.csv")
    assert_holds(old.model_dump(mode="json"), saved("run/metrics.json"))
    transcripts = read_responses(Path("run"))
    again = score([(story, transcripts[story.name]) for story in cases.stories], old.provenance)
    assert_holds(again.model_dump(mode="json")["measures"], saved("run/metrics.json")["measures"])
    assert main(["gate", "run", "--baseline", "baseline"]) == 0


def test_starter_files_still_pair_with_their_baseline():
    baseline, cases = Run.load(Path("baseline")), load_dataset("cases.csv")
    assert_holds(baseline.model_dump(mode="json"), saved("baseline/metrics.json"))
    verdict = gate(run(cases, runpy.run_path("my_memory.py")["MyMemory"], "invented"), baseline)
    assert (verdict.result, verdict.paired) == (0, len(cases.stories))


@pytest.mark.parametrize(("name", "model"), [("answers.json", Results), ("study.json", Study)])
def test_results(name, model):
    assert_holds(model.model_validate(saved(name)).model_dump(mode="json"), saved(name))


def test_tokens():
    token = TokenFile(Path("tokens.json")).find(TOKEN)
    assert (token.role, token.org, token.user, token.expires) == ("agent", *ANA.owner, day(365_000))
    assert_holds([token.model_dump(mode="json")], saved("tokens.json")["tokens"])


def test_hermes_settings_usage_and_mirror():
    home = Path("hermes")
    assert_holds(vars(Settings.read(home)), saved(home / "memsys" / "settings.json"))
    assert UseCounts(home, "user").least_first(FILE_ENTRIES) == FILE_ENTRIES[::-1]
    with Memory.open(Settings.read(home).location(home), "fast") as memory:
        files = MirroredFiles(home, memory)
        assert files.entries("user") == texts(memory.memories(LOCAL)) == FILE_ENTRIES
        assert not files.is_behind()
        files.remove("user", FILE_ENTRIES[0])
        files.reconcile()
        assert texts(memory.memories(LOCAL)) == FILE_ENTRIES[1:]


def test_hermes_history_knows_its_owner_its_turns_and_what_was_forgotten(fast):
    new = "The roof was mended in June."
    write_sessions(Path("hermes"), [*TURNS, "Forget that my cat is called Miso.", new])
    assert SessionSearch(Path("hermes"), fast, lambda *_: None).update() == 2
    assert texts(fast.memories(ANA)) == [new]
