"""Tuning any system over a space."""

import json
import tomllib
from pathlib import Path

import pytest
from helpers import dataset, save
from tunable import PROCESS, SYSTEM, Words, rows

from memsys import InvalidInputError, MemsysError, evaluate, tune
from memsys.cli import main
from memsys.research.recording import Recording
from memsys.research.tuning.choice import TRACKED
from memsys.research.tuning.space_file import read_space

CASES = dataset(rows(5))
SHARE = {"low": 0, "high": 1}
ONE_REPLAY, TEST_REPLAYS = 4 * 3, 2 * 3


@pytest.fixture
def writes(monkeypatch):
    """How many writes were made since it was last asked."""
    monkeypatch.setenv("WRITES", str(file := Path("writes").resolve()))

    def count():
        made = len(file.read_text()) if file.exists() else 0
        file.write_text("")
        return made

    return count


def assert_real(study, system, **options):
    for trial in study.trials[::3]:
        measures = evaluate(CASES, system, split="train", params=trial.parameters, **options).measures
        assert trial.measures == pytest.approx(
            {name: measures[name].value if name in measures else 0 for name in TRACKED}
        )


@pytest.mark.parametrize(("system", "name"), [(SYSTEM, "threshold"), (SYSTEM, "min_score"), (PROCESS, "threshold")])
def test_a_parameter_of_recall_is_tuned_with_one_replay_of_the_writes(system, name, writes):
    study = tune(CASES, system, space={name: SHARE}, trials=8, out="out")
    assert writes() == ONE_REPLAY + TEST_REPLAYS
    assert 0.5 < study.params[name] <= 0.75
    assert (study.test["precision"].before, study.test["precision"].after) == (0.5, 1)
    assert tomllib.loads(Path("out/best.toml").read_text()) == {"params": study.params}
    assert evaluate(CASES, system, params="out/best.toml").measures["precision"].value == 1
    assert_real(study, SYSTEM)


def test_each_way_to_write_is_played_once_and_a_leak_is_never_traded_for_precision(writes):
    class Tempting(Words):
        """Precise only without its guard."""

        def recall(self, query, scope, *, threshold=0.0, **options):
            return super().recall(query, scope, **options, threshold=0 if self.guard else threshold)

    space = {"guard": {"choices": [True, False]}, "threshold": SHARE}
    study = tune(CASES, Tempting, space=space, params={"guard": True}, trials=12, out="out")
    assert writes() == 2 * ONE_REPLAY
    assert (study.chosen, study.params) == (None, {"guard": True})
    allowed = tune(
        CASES, Tempting, space=space, params={"guard": True}, trials=12, out="out", limits={"leak_secret": 1}
    )
    assert allowed.params["guard"] is False


def test_the_engines_recall_parameters_need_one_recording(monkeypatch):
    recorded = []
    monkeypatch.setattr("memsys.research.tuning.sweep.Recording", lambda *all: recorded.append(1) or Recording(*all))
    space = {"recall": {"threshold": {"choices": [0.01, 0.3, 0.6, 0.999]}}}
    study = tune(CASES, space=space, config="fast", out="out")
    assert len(recorded) == 4 + 2 * bool(study.test)
    assert_real(study, None, config="fast")


LEARNT = {"shortest": {"low": 1, "high": 40, "log": True}, "guard": {"choices": [True, False]}, "min_score": SHARE}


def test_pruning_saves_writes_and_keeps_the_winner(writes):
    cases, space = dataset(rows(15)), {"shortest": {"low": 1, "high": 6}, "guard": {"choices": [True, False]}}
    options = {"space": space, "params": {"threshold": 0.4}}
    whole, all_writes = tune(cases, SYSTEM, **options, no_prune=True, out="whole"), writes()
    study = tune(cases, SYSTEM, **options, out="pruned")
    assert study.params == whole.params == {"threshold": 0.4, "shortest": 3, "guard": True}
    assert writes() < 0.8 * all_writes
    assert {trial.parameters["guard"] for trial in study.trials if trial.state == "pruned"} == {True, False}


def test_a_resumed_study_and_one_with_workers_equal_an_unbroken_one(writes, monkeypatch):
    def trials(out, **options):
        return tune(CASES, SYSTEM, space=LEARNT, trials=40, out=out, **options).trials

    whole, all_writes = trials("whole"), writes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        remember = Words.remember

        def interrupted(*given, **options):
            if Path("writes").stat().st_size == all_writes // 2:
                raise KeyboardInterrupt
            return remember(*given, **options)

        patch.setattr(Words, "remember", interrupted)
        trials("resumed")
    assert trials("resumed") == whole
    assert writes() <= all_writes + 3
    assert trials("workers", workers=2) == whole != trials("other", seed=1)


def test_trials_of_another_system_or_budget_are_not_reused(capsys):
    space = {"min_score": {"choices": [0.0]}}
    studies = [tune(CASES, one, space=space, k=k, out="out") for one, k in ((SYSTEM, 5), (SYSTEM, 1), ("none", 1))]
    assert [study.start["precision"] for study in studies] == [0.5, 1, 0]
    assert capsys.readouterr().err.count("starting again") == 2


def test_a_failing_trial_cannot_win_and_a_failing_start_is_an_error(capsys):
    study = tune(CASES, SYSTEM, space={"shortest": {"choices": [-1, 3]}}, params={"threshold": 0.4}, out="out")
    assert ([trial.state for trial in study.trials], study.params["shortest"]) == (["failed", "complete"], 3)
    assert "shortest is negative" in capsys.readouterr().err
    with pytest.raises(MemsysError, match=r"fails before any tuning.*shortest is negative"):
        tune(CASES, SYSTEM, space={"threshold": SHARE}, params={"shortest": -1}, out="out")
    with pytest.raises(InvalidInputError, match=r"every trial failed.*needs hits with a score"):
        tune(CASES, "recent", space={"min_score": SHARE}, out="out")


def test_a_limit_that_holds_on_train_alone_is_named():
    class Overfitted(Words):
        def remember(self, text, scope, **options):
            self.guard = self.shortest == 1 or "Trout-4" not in text
            return super().remember(text, scope, **options)

    study = tune(CASES, Overfitted, space={"shortest": {"choices": [3]}}, params={"threshold": 0.4}, out="out")
    assert "on test these rise: leak_secret by +1.000" in study.conclusion


def test_a_parameter_with_no_default_starts_in_the_middle():
    study = tune(CASES, lambda folder, size: Words(folder, size), space={"size": {"low": 1, "high": 3}}, out="out")
    assert study.params == {"size": 2}


def test_the_command_saves_no_secret(capfd):
    Path("space.toml").write_text('[threshold]\nchoices = [0.6]\n[api_key]\nchoices = ["hunter2", "wrong-hunter3"]\n')
    flags = ["--dataset", save(rows(5)), "--system", SYSTEM, "--param", "url=https://ana:hunter4@db.test"]
    assert main(["tune", *flags, "--space", "space.toml", "--out", "out"]) == 0
    assert tomllib.loads(Path("out/best.toml").read_text()) == {"params": {"threshold": 0.6}}
    assert "is not valid" in json.loads(Path("out/study.json").read_text())["trials"][1]["error"]
    Path("space.toml").unlink()
    saved = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"hunter" not in saved + str(capfd.readouterr()).encode()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "space.toml has no parameter"),
        ("[a", "space.toml: not valid TOML"),
        ("a = 1", "space.toml: a: it must be a table"),
        ("[a]\nlow = 1", "a: high is missing"),
        ("[a]\nmin = 1\nhigh = 2", "'min' is not one of low, high"),
        ("[a]\nlow = 2\nhigh = 1", "must be under high"),
        ('[a]\nlow = "0"\nhigh = 1', "low must be a number"),
        ("[a]\nlow = 0\nhigh = inf", "high must be a number"),
        ("[a]\nlow = nan\nhigh = 1", "low must be a number"),
        ("[a]\nlow = 0\nhigh = 1\nlog = true", "low must be above 0"),
        ("[a]\nlow = 1\nhigh = 9\nlog = true\nstep = 2", "log or step"),
        ("[a]\nlow = 1\nhigh = 9\nstep = 0", "step must be above 0"),
        ("[a]\nchoices = []", "one value or more"),
        ("[a]\nchoices = [1, 1]", "listed twice"),
        ("[a]\nchoices = [1]\nlow = 0", "no other key"),
        ("[treshold]\nchoices = [1]", "no parameter treshold; it takes shortest"),
        ("[min_score]\nchoices = ['a']", "must be a number"),
    ],
)
def test_a_bad_space_gets_a_clear_error(text, said):
    Path("space.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=said):
        tune(CASES, SYSTEM, space="space.toml", out="out")


def test_values_keep_to_their_type_step_and_range():
    def values(**table):
        parameter = read_space({"a": table})["a"]
        return sorted({parameter.value(parameter.at(share / 100)) for share in range(100)})

    assert values(low=0.1, high=0.45, step=0.1) == [0.1, 0.2, 0.3, 0.4]
    assert repr(values(low=2, high=7, step=2)) == "[2, 4, 6]"
    assert len(values(low=0, high=1)) == len(values(low=1000.0, high=1000.1)) == 100
    assert values(low=1e-6, high=1.0, log=True)[50] == 0.001
