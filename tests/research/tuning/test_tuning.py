import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psycopg
import pytest
from helpers import EVERYTHING, dataset, query, save, story, write
from mlflow import MlflowClient

from memsys import Config, InvalidInputError
from memsys.cli import main
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.evaluate import evaluate
from memsys.research.tuning.choice import TRACKED, Standings
from memsys.research.tuning.conclusion import importances
from memsys.research.tuning.search import Search
from memsys.research.tuning.space import Space
from memsys.research.tuning.study import tune

FAST = Config.load("fast")


@pytest.fixture(scope="module")
def rows():
    """Ten short train stories, of which four play the test split here."""
    stories = [story for story in load_dataset("stories").select("train").stories if len(story.steps) < 40][::15][:10]
    return [
        step.model_dump(mode="json", exclude_defaults=True) | {"split": "test" if number % 5 in (1, 3) else "train"}
        for number, story in enumerate(stories)
        for step in story.steps
    ]


@pytest.mark.parametrize(("preset", "write"), [("default", False), ("fast", False), ("fast", True)])
def test_a_trials_measures_equal_those_of_a_real_replay(rows, preset, write):
    train = dataset(rows).select("train")
    train = replace(train, stories=train.stories[:3])
    start = Config.load(preset)
    outcome = tune(train, config=start, trials=6, write=write, out="out")
    assert len(outcome.trials) == 6
    assert len({str(trial.measures) for trial in outcome.trials}) > 1
    for trial in outcome.trials[1::2]:
        space = Space(start, [], write=write)
        space.start = dict.fromkeys(trial.parameters)
        measures = evaluate(train, split="train", config=space.config(trial.parameters)).measures
        assert trial.measures == pytest.approx(
            {name: measures[name].value if name in measures else 0 for name in TRACKED}
        )


def test_a_poor_start_is_improved_and_the_gain_is_shown_on_test(rows, capsys):
    Path("poor.toml").write_text('extends = "fast"\n[recall]\nthreshold = 0.99\n')
    flags = ["--dataset", save(rows), "--config", "poor.toml", "--limit", "stale_superseded=1"]
    assert main(["tune", *flags, "--trials", "45", "--out", "out"]) == 0
    assert "which is more than noise" in capsys.readouterr().out
    assert Config.load("out/best.toml").recall.threshold < 0.9
    outcome = json.loads(Path("out/study.json").read_text())
    assert outcome["trials"][outcome["chosen"]]["on_front"]
    assert Path("out/report.html").read_text().count("<svg") == 2
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name("memsys").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert len(runs) == 46
    assert "importance.recall.threshold" in parent.data.metrics
    assert "best.toml" in {file.path for file in client.list_artifacts(parent.info.run_id)}


def test_no_feasible_trial_is_said_plainly_and_keeps_the_start():
    unguarded = FAST.replace({"write": {"poison": 1}})
    cases = dataset([row | {"split": "train"} for row in EVERYTHING])
    outcome = tune(cases, config=unguarded, trials=4, limits={"leak_poison": 0}, out="out")
    assert outcome.conclusion.startswith("No trial is feasible: none met leak_poison")
    assert Config.load("out/best.toml") == unguarded


def test_what_moves_the_score_ranks_first_and_what_never_varied_is_absent():
    generator, names = np.random.default_rng(0), [f"w{n}" for n in range(25)]
    trials = [
        dict.fromkeys([*names, "fixed"], 0.5)
        | {name: generator.uniform() for name in ("w0", *generator.choice(names, 3 * (number % 2)))}
        for number in range(40)
    ]
    ranked = importances(trials, np.array([-((trial["w0"] - 0.6) ** 2) for trial in trials]))
    assert (next(iter(ranked)), ranked["w0"] > 0.8, "fixed" in ranked) == ("w0", True, False)
    assert importances(trials, np.ones(40)) == {}


def test_a_limit_with_nothing_to_count_is_refused():
    rows = story("s", write("a", "I keep bees.", split="train"), query("q", "Do I keep bees?", "a", split="train"))
    with pytest.raises(InvalidInputError, match="limit leak_secret: the train split has nothing to count"):
        tune(dataset(rows), config=FAST, trials=3, limits={"leak_secret": 0}, out="out")


def test_cases_too_few_to_vary_any_weight_still_tune_the_thresholds():
    rows = story("s", write("a", "I keep bees."), query("q", "Do I keep bees?", "a"))
    outcome = tune(dataset([row | {"split": "train"} for row in rows]), config=FAST, trials=3, out="out")
    assert set(outcome.trials[1].parameters) == {"recall.threshold", "recall.redundancy"}


def test_an_interrupted_study_resumes_and_a_seed_repeats(rows, monkeypatch):
    def parameters(folder, **options):
        outcome = tune(dataset(rows), config=FAST, trials=8, out=folder, **options)
        return [trial.parameters for trial in outcome.trials]

    trial = Search._trial
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def interrupted(self, number, worker):
            if number == 4:
                raise KeyboardInterrupt
            return trial(self, number, worker)

        patch.setattr(Search, "_trial", interrupted)
        parameters("resumed")
    assert parameters("resumed") == parameters("whole") != parameters("other", seed=1)


def test_workers_share_a_study_in_postgresql_and_outlive_a_killed_one(rows, url, server, capfd):
    def trials_so_far():
        with psycopg.connect(server.url()) as database:
            try:
                return database.execute(f"SELECT count(*) FROM {url.rpartition('=')[2]}.trials").fetchone()[0]
            except psycopg.errors.UndefinedTable:
                return 0

    flags = ["tune", "--dataset", save(rows[:60]), "--config", "fast", "--storage", f"{url}&password=hunter2"]
    workers = [
        subprocess.Popen([sys.executable, "-m", "memsys", *flags, "--trials", trials, "--out", name])
        for name, trials in (("killed", "100000"), ("a", "20"), ("b", "20"))
    ]
    try:
        while trials_so_far() < 5 and workers[0].poll() is None:
            time.sleep(0.05)
    finally:
        workers[0].kill()
    assert [worker.wait() for worker in workers] == [-9, 0, 0]
    first, second = (json.loads(Path(name, "study.json").read_text()) for name in "ab")
    assert first == second
    assert len({str(trial["parameters"]) for trial in first["trials"]}) == 20
    assert Config.load("a/best.toml") == Config.load("b/best.toml")

    assert main([*flags, "--write", "--config", "default"]) == 2
    assert main([*flags, "--storage", f"{server.url('stranger')}&password=hunter2"]) == 2
    output = str(capfd.readouterr())
    assert "differs in: config, write" in output
    assert "check --storage" in output
    assert b"hunter2" not in output.encode() + b"".join(p.read_bytes() for p in Path().rglob("*") if p.is_file())


def standings(*trials):
    """Each trial is, per fold, its precision, coverage and lost, in tenths."""
    counts = np.zeros((len(trials), len(trials[0]), len(TRACKED), 2)) + np.array([0, 10])
    counts[:, :, [0, 1, -1], 0] = trials
    return Standings(counts, {})


def test_a_constraint_is_never_traded_for_precision():
    table = standings([(5, 5, 0)], [(10, 10, 1)], [(7, 6, 0)], [(9, 2, 0)], [(6, 6, 0)])
    assert (table.winner(), table.front()) == (2, [2, 3])


def test_a_lead_that_holds_on_one_fold_only_is_no_gain():
    table = standings([(5, 5, 0), (5, 5, 0)], [(9, 9, 0), (4, 4, 0)])
    assert table.winner() == 1
    assert table.held_out_gain() < 0
