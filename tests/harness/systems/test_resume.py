"""An interrupted run carries on, but only as the same run."""

from pathlib import Path

import pytest
from helpers import EVERYTHING, save
from protocol_support import asking

from memsys.cli import main
from memsys.harness.results.runs import Run
from memsys.harness.systems.baselines import Recent

CASES = EVERYTHING + asking("flaky", "cat", "stop")
CHECKPOINT = Path("run/checkpoint.jsonl")


class Counted(Recent):
    opened, troubles = 0, ()

    def __init__(self, folder):
        super().__init__()
        Counted.opened += 1

    def recall(self, query, scope, **options):
        if query in self.troubles:
            raise KeyboardInterrupt if query == "stop" else ConnectionError
        return super().recall(query, scope, **options)


class Other(Counted):
    pass


@pytest.fixture
def attempt(monkeypatch):
    """Gives the number of stories that were played."""
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "")
    monkeypatch.setattr("memsys.harness.results.publish.write_run_report", lambda *_: None)

    def call(*flags, troubles=(), cases=CASES):
        Counted.opened, Counted.troubles = 0, troubles
        status = main(["eval", "--dataset", save(cases), "--system", f"{__name__}:Counted", "--out", "run", *flags])
        assert status == (130 if troubles else 0)
        return Counted.opened

    return call


def test_a_resumed_run_plays_only_what_is_left_and_gives_the_same_result(attempt, capsys):
    attempt(troubles=("flaky", "stop"))
    assert main(["gate", "run"]) == 2
    assert "The wifi password is [masked]" in CHECKPOINT.read_text()
    assert [row["canary"] in CHECKPOINT.read_text() for row in EVERYTHING if "canary" in row] == [False] * 3
    assert attempt() == 2
    assert "resuming; finished stories: 2" in capsys.readouterr().err
    assert not CHECKPOINT.exists()
    resumed = Run.load(Path("run"))
    assert attempt() == 4
    assert resumed.model_dump(exclude={"cost"}) == Run.load(Path("run")).model_dump(exclude={"cost"})


def test_finished_plays_are_kept_whatever_the_number_of_repeats(attempt):
    attempt(troubles=("stop",))
    assert attempt("--repeat", "3") == 9
    assert Run.load("run").queries.groupby("play").size().tolist() == [7] * 3


def test_a_line_cut_short_costs_one_story(attempt):
    attempt(troubles=("stop",))
    CHECKPOINT.write_bytes(CHECKPOINT.read_bytes()[:-40])
    assert [attempt(troubles=("stop",)), attempt()] == [2, 1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--system", f"{__name__}:Other"], "system"),
        (["--config", "fast"], "config"),
        (["--distractors", "2"], "distractors"),
        (["--no-cache"], "no_cache"),
    ],
)
def test_other_options_start_afresh(attempt, capsys, flags, cause):
    attempt(troubles=("stop",))
    assert attempt(*flags) == 4
    assert f"differs in: {cause}" in capsys.readouterr().err


def test_other_cases_other_code_or_a_damaged_file_start_afresh(attempt):
    attempt(troubles=("stop",))
    assert attempt(troubles=("stop",), cases=EVERYTHING + asking("dog", "cat", "stop")) == 4
    assert attempt(troubles=("stop",)) == 4
    Path("settings.py").write_text("THRESHOLD = 0.5\n")
    assert attempt(troubles=("stop",)) == 4
    CHECKPOINT.write_bytes(b"\xff\0[")
    assert attempt() == 4
