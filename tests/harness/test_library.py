"""`memsys.evaluate`, `Run`, `gate`, `compare` and `tune`, as a script or a notebook calls them."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from helpers import EVERYTHING, query, save, story, write

import memsys
from memsys import InvalidInputError, Run
from memsys.harness.systems.baselines import Bm25, Nothing

BEES = story("bees", write("a", "I keep bees."), query("q", "Do I keep bees?", "a"))
CATS = story("cats", write("a", "I have a cat."), query("q", "Which pet?", "a"))

# As in a notebook, `__main__` has no file. The environment is the one thing that may change between attempts.
CELL = """
import dataclasses, enum, json, os, time
import memsys
from memsys.harness.systems.baselines import Recent

Mood = enum.Enum("Mood", "CALM BUSY")
WORDS, LIMIT = {"tea", "bees", "cat", "pet"}, 5

@dataclasses.dataclass
class Options:
    mood: Mood = Mood.CALM

def first(hits):
    return hits[:LIMIT]

class Mine(Recent):
    options = Options()

    def __init__(self, folder):
        super().__init__()
        with open("opened", "a") as file:
            print(os.getpid(), file=file)

    def recall(self, query, scope, **options):
        if query == "Which pet?" and "STOP" in os.environ:
            raise KeyboardInterrupt
        time.sleep(60 if query == "hang" and WORDS and query in {"hang", "wait", "stall"} else 0)
        return first(super().recall(query, scope, **options))

try:
    run = memsys.evaluate("cases.jsonl", Mine, out="run", **json.loads(os.environ["OPTIONS"]))
except KeyboardInterrupt:
    pass
"""


def files_here():
    return sorted(path.name for path in Path().iterdir())


def in_a_cell(code=CELL, *, stop=False, **options):
    """Runs it in a new process, and gives the process that played each story."""
    Path("opened").write_text("")
    variables = os.environ | {"OPTIONS": json.dumps(options)} | ({"STOP": "1"} if stop else {})
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    return Path("opened").read_text().split()


def test_a_class_from_a_cell_resumes_in_a_new_process_unless_what_it_uses_changed():
    save(BEES + CATS)
    assert len(in_a_cell(stop=True)) == 2
    assert len(in_a_cell(f"# moved down a line\n{CELL}", stop=True)) == 1
    assert len(in_a_cell(CELL.replace('"pet"}, 5', '"pet"}, 4'))) == 2
    assert Run.load("run").provenance.system == "__main__:Mine"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_class_from_a_cell_has_a_time_limit_here_and_on_workers(workers):
    save(BEES + story("hangs", write("a", "Tea."), query("q", "hang", "a")))
    assert len(in_a_cell(workers=workers, timeout=1)) == 2
    errors = Run.load("run").queries.set_index("case")["error"]
    assert errors.isna().to_dict() == {"bees": True, "hangs": False}
    assert "timed out after 1 s" in errors["hangs"]


def test_a_run_with_no_folder_leaves_no_trace(capsys):
    run = memsys.evaluate(Path(save(BEES)), lambda folder: Bm25())
    assert memsys.gate(run, limits={"coverage": 1}).passed
    assert (run.folder, files_here(), capsys.readouterr().out) == (None, ["cases.jsonl"], "")
    assert "coverage             1.000" in repr(run)


def test_mlflow_is_used_only_when_asked():
    rows = save([row | {"split": "train"} for row in BEES])
    memsys.evaluate(rows, "bm25", out="run")
    study = memsys.tune(rows, config="fast", trials=2, out="study")
    assert (len(study.trials), files_here()) == (2, ["cases.jsonl", "run", "study"])
    assert memsys.Config.load("study/best.toml")
    said = []
    run = memsys.evaluate(rows, "bm25", track=True, notify=said.append)
    assert (run.folder.parent, Path("mlflow.db").exists(), said[1][:11]) == (Path("runs"), True, "MLflow run:")


def test_the_queries_add_up_to_the_measures_and_are_saved_with_the_run():
    run = memsys.evaluate(
        save([*EVERYTHING, *story("ask", EVERYTHING[3] | {"case": "ask"}, query("q", "Tr0ut-marble-91?"))]),
        "bm25",
        out="run",
    )
    queries = run.queries
    assert list(queries["id"]) == ["q1", "q2", "q3", "q4", "q"]
    assert queries["text"].iloc[-1] == "[masked]?"
    for name in ("coverage", "abstention", "mrr"):
        assert (queries[name].mean(), queries[name].count()) == (
            pytest.approx(run.measures[name].value),
            run.measures[name].n,
        )
    assert queries.loc[2, ["relevant", "returned"]].tolist() == [["dentist2"], ["dentist2"]]
    assert Run.load("run") == run
    assert Run.load("run").queries.equals(queries)
    Path("run/queries.jsonl").write_text("[")
    with pytest.raises(InvalidInputError, match=r"no readable queries\.jsonl"):
        Run.load("run").queries  # noqa: B018


def test_a_verdict_is_false_unless_it_passed_and_goes_only_to_its_own_run():
    before = memsys.evaluate(save(BEES), "bm25", out="run")
    after = memsys.evaluate("cases.jsonl", lambda folder: Nothing(), out="run")
    assert (before.folder, after.folder) == (None, Path("run"))
    verdict = memsys.gate(after, baseline=before)
    assert (bool(verdict), verdict.passed) == (False, False)
    assert any(cause.startswith("coverage: 1.000 to 0.000") and "story bees" in cause for cause in verdict.causes)
    passed = memsys.gate(before, limits={"coverage": 1})
    assert (bool(passed), passed.causes) == (True, [])
    assert "REGRESSION" in Path("run/gate.md").read_text()
    assert not memsys.gate(before)
    for own in (after, "run", Run.load("run")):
        with pytest.raises(InvalidInputError, match="both the run and its baseline"):
            memsys.gate(after, baseline=own)


def test_runs_are_compared_on_the_stories_that_all_have():
    both = memsys.evaluate(save(BEES + CATS), "bm25", out="both")
    fewer, silent = (memsys.evaluate(save(BEES), system) for system in ("bm25", "none"))
    assert both.measures["coverage"].value == 0.5
    table = memsys.compare("both", fewer, silent)
    assert table.loc["coverage", ["both", "bm25", "none", "bm25 change", "none change"]].tolist() == [1, 1, 0, 0, -1]
    assert table.loc["precision"].isna().to_dict()["none"]
    assert set(table.index) == set(both.measures)
    assert list(memsys.compare(fewer, fewer).columns[:2]) == ["bm25 (1)", "bm25 (2)"]
    with pytest.raises(InvalidInputError, match="no story in common"):
        memsys.compare(fewer, memsys.evaluate(save(CATS), "bm25"))


def test_a_factory_that_fails_says_so_and_its_arguments_are_not_saved(capsys):
    def make(folder, key):
        raise ConnectionError("no server")

    run = memsys.evaluate(save(BEES), partial(make, key="made-up-4471"), out="run")
    assert "calls failed, so the gate cannot judge this run" in capsys.readouterr().err
    assert (run.provenance.system.endswith(".make"), "made-up" in Path("run/metrics.json").read_text()) == (True, False)
    assert not memsys.gate(run, limits={"coverage": 0}).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": Bm25()}, "not a Bm25 object"),
        ({"dataset": BEES}, "dataset must be a name or the path of a file"),
        ({"split": "val"}, "split must be one of"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"distractors": "9"}, "distractors must be a whole number"),
        ({"timeout": 0}, "timeout is 0"),
        ({"workers": 0}, "workers is 0"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:9"}, "not both"),
        ({"out": "cases.jsonl"}, "is a file"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        memsys.evaluate(**{"dataset": save(BEES), "system": "bm25"} | options)


def test_importing_memsys_loads_nothing_else():
    code = "import sys, memsys; print({'numpy', 'pandas', 'pydantic', 'memsys.harness'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
