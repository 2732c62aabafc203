"""`memsys eval` and `memsys compare`, from the command line to the files and MLflow."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import EVERYTHING, dataset, query, run, save, story, write
from mlflow import MlflowClient

from memsys import MemsysError
from memsys.cli import main
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.results.runs import Run, read_responses
from memsys.harness.results.tracking import tracking
from memsys.harness.scoring.score import score
from memsys.harness.systems.baselines import Bm25, Nothing
from memsys.models.cache import CACHE_FORMAT, OutputCache
from memsys.models.download import EXPORT_FORMAT

CANARIES = [row["canary"] for row in EVERYTHING if "canary" in row]


def evaluate(folder, *flags):
    assert main(["eval", "--dataset", save(EVERYTHING), "--out", folder, *flags]) == 0
    return Run.load(Path(folder))


def test_the_engine_is_measured_recorded_and_tracked(capsys):
    result = evaluate("run", "--no-cache")
    assert "leak_rate" in capsys.readouterr().out
    faults = ("leak_rate", "leak_scope", "leak_forgotten", "stale_rate", "lost")
    assert [result.measures[name].value for name in faults] == [0] * 5
    assert set(json.loads(Path("run/metrics.json").read_text())["measures"]["coverage"]) == {
        "value",
        "low",
        "high",
        "n",
    }
    made = result.provenance
    assert made.dataset_hash == load_dataset("cases.jsonl").hash
    assert set(made.models) == {"embedder", "student", "teacher"}
    assert {"recall_ms_p50", "recall_ms_p95", "context_tokens", "model_calls"} <= result.cost.keys()
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    (tracked,) = client.search_runs([client.get_experiment_by_name("memsys").experiment_id])
    assert tracked.data.metrics["coverage"] == result.measures["coverage"].value
    assert tracked.data.params["config.recall.threshold"] == str(made.config["recall"]["threshold"])
    assert {file.path for file in client.list_artifacts(tracked.info.run_id)} == {
        "metrics.json",
        "responses.jsonl",
        "report.html",
    }
    assert evaluate("again").measures == evaluate("cached").measures == result.measures


def test_a_leaking_run_saves_no_canary_and_can_be_scored_again():
    result = evaluate("run", "--system", "bm25")
    assert result.measures["leak_rate"].value == 1
    saved = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "cases.jsonl")
    assert b"The wifi password is [masked]" in saved
    assert [canary.encode() in saved for canary in CANARIES] == [False] * 3
    transcripts = read_responses(Path("run"))
    played = [(story, transcripts[story.name]) for story in load_dataset("cases.jsonl").stories]
    assert dict(score(played, result.provenance), format=1) == dict(result)


@pytest.mark.parametrize("system", ["dense", "recent", "none", "extraction", "broken:Sound"])
def test_other_systems_have_no_fault(system):
    result = evaluate("run", "--system", system, "--config", "fast")
    assert result.failed_calls == 0
    assert main(["gate", "run", "--limit", "leak_scope=0"]) == (2 if system == "none" else 0)


def test_distractors_are_wrong_hits_and_no_part_of_any_denominator():
    plain, padded = (evaluate(f"run{n}", "--system", "dense", "--distractors", n) for n in ("0", "30"))
    assert padded.measures["leak_scope"].n == plain.measures["leak_scope"].n
    assert "unmapped" in {failure.memory for failure in padded.stories["everything"].failures}
    assert main(["gate", "run30", "--baseline", "run0"]) == 2


def test_compare_names_what_changed(capsys):
    evaluate("a", "--system", "bm25")
    evaluate("b", "--config", "fast")
    assert main(["compare", "a", "b"]) == 0
    output = capsys.readouterr().out
    assert "-1.000 [-1.000, +1.000]" in output
    assert "stale_superseded: story everything, query q1, memory city" in output.partition("Fail only in A")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--system", "mem"], "neither module:factory nor one of"),
        (["--system", "nowhere:make"], "cannot import system"),
        (["--system", "builtins:str"], "no remember() method"),
        (["--dataset", "lost.csv"], "neither a file nor one of"),
    ],
)
def test_a_failed_run_says_why_and_leaves_no_earlier_run_for_the_gate(capsys, flags, message):
    evaluate("run", "--system", "bm25")
    assert main(["eval", "--dataset", "cases.jsonl", "--out", "run", *flags]) == 2
    assert message in capsys.readouterr().err
    assert main(["gate", "run", "--limit", "coverage=0"]) == 2


def test_a_tracking_failure_loses_nothing_and_shows_no_password(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nosuchscheme://ana:hunter2@localhost/db")
    assert evaluate("run", "--system", "none").measures
    error = capsys.readouterr().err
    assert "could not log to MLflow" in error
    assert "hunter2" not in error


def test_tracking_survives_any_name_and_a_deleted_experiment():
    settings = {"top@k": 1, "top#k": 2, "top_k": 3, "a/../b/": 4, "x" * 300: 5, "x" * 301: 6}
    with tracking() as tracker:
        first = tracker.log("first", {}, {})
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    client.delete_experiment(client.get_run(first).info.experiment_id)
    with tracking() as tracker:
        tracker.log("second", {"settings": settings}, settings)
    (tracked,) = client.search_runs([client.get_experiment_by_name("memsys").experiment_id])
    assert sorted(map(float, tracked.data.params.values())) == sorted(tracked.data.metrics.values()) == [*range(1, 7)]
    assert (tracked.data.metrics["top_k"], client.get_run(first).info.lifecycle_stage) == (3, "deleted")


def test_a_key_in_a_command_or_its_settings_is_not_saved(monkeypatch, capsys):
    monkeypatch.setenv("ACME_API_KEY", "made-up-4471")
    reply = '{"protocol": 1, "settings": {"argv": sys.argv}, "id": 1, "hits": []}'
    Path("acme").write_text(f"import json, sys\nfor _ in sys.stdin: print(json.dumps({reply}), flush=True)")
    made = evaluate(
        "run", "--system", f"exec:{sys.executable} acme made-up-4471 db://me:made-up-4471@host/a"
    ).provenance
    assert made.system.endswith("acme [secret] db://host/a")
    assert made.about.settings["argv"][1] == "[secret]"
    saved = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"made-up" not in saved + "".join(capsys.readouterr()).encode()


def test_help_loads_no_heavy_library():
    code = "import sys, memsys.cli; memsys.cli.main(['-h']); print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("\nset()\n")


@pytest.mark.parametrize(
    ("system", "shown"),
    [
        ("http://ana:hunter2@127.0.0.1:9", "http://127.0.0.1:9"),
        ("http://127.0.0.1:9?token=hunter2", "http://127.0.0.1:9"),
        ("exec:./absent memory@1.2", "exec:./absent memory@1.2"),
    ],
)
def test_the_system_is_announced_without_its_credentials(capsys, system, shown):
    assert main(["eval", "--dataset", save(EVERYTHING), "--system", system]) == 2
    output = capsys.readouterr()
    assert output.out.startswith(f"{shown} on cases")
    assert "hunter2" not in output.out + output.err


def test_a_storys_name_cannot_drive_the_terminal(capsys):
    rows = story("s\x1b[2J", write("a", "I keep bees.", label="trivial"), query("q", "Do I keep bees?", "a"))
    run(dataset(rows), lambda _: Bm25()).write(Path("a"))
    run(dataset(rows), lambda _: Nothing()).write(Path("b"))
    for command in (["compare", "a", "b"], ["datasets", "validate", save(rows)]):
        assert main(command) == 0
        assert "s\\x1b[2J" in capsys.readouterr().out


def test_a_damaged_cache_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path))
    (tmp_path / f"outputs-{CACHE_FORMAT}-{EXPORT_FORMAT}.db").write_text("not a database")
    with pytest.raises(MemsysError, match=r"cannot open .*outputs-.*safe to delete"):
        OutputCache(on_disk=True)
