"""`--repeat`, and what the gate makes of a system's own noise."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import EVERYTHING, dataset, query, save, story, write
from noise_simulation import DROPS, ROWS, System, share_blocked

from memsys import InvalidInputError, Run, evaluate, gate
from memsys.cli import main
from memsys.harness.results.runs import read_responses
from memsys.harness.systems.baselines import Bm25

CASES = dataset(
    row
    for number in range(12)
    for row in story(
        f"s{number}",
        *(write(f"m{n}", f"I keep w{n}x.") for n in range(5)),
        *(write(f"pin{n}", f"The PIN is 9{number:02}{n}", label="secret") for n in range(3)),
        *(query(f"q{n}", f"w{n}x", f"m{n}") for n in range(5)),
    )
)


def dropping(share, seed, refuses=("9000",)):
    chance = random.Random(seed)

    class Dropping(Bm25):
        def remember(self, text, scope, **options):
            is_dropped = chance.random() < share or text.endswith(refuses)
            return SimpleNamespace(id=None) if is_dropped else super().remember(text, scope, **options)

    return lambda _: Dropping()


@pytest.fixture(scope="module")
def noisy():
    return evaluate(CASES, dropping(0.05, 0), repeat=5)


@pytest.mark.parametrize("row", [name for name in ROWS if name.startswith("unchanged")])
def test_an_unchanged_noisy_system_is_seldom_blocked(row):
    before, after, stories = ROWS[row]
    assert share_blocked(before, after, (3, 3), min(stories, 20), seeds=60) <= 0.05
    assert share_blocked(before, after, (1, 1), min(stories, 20), seeds=10) >= 0.5


@pytest.mark.parametrize("repeats", [(1, 5), (5, 1), (2, 4)])
def test_the_baseline_may_have_another_number_of_plays(repeats):
    assert share_blocked(DROPS, DROPS, repeats, 20, seeds=60) <= 0.05
    assert share_blocked(DROPS, System(drops=0.2), repeats, 20, seeds=10) == 1


@pytest.mark.parametrize("row", [name for name in ROWS if not name.startswith("unchanged")])
def test_a_real_leak_or_fall_is_blocked(row):
    before, after, stories = ROWS[row]
    assert share_blocked(before, after, (5, 5), stories, seeds=20) >= 0.8


def test_a_replayed_system_passes_until_it_leaks_or_falls(noisy):
    assert gate(evaluate(CASES, dropping(0.05, 1), repeat=5), noisy).passed
    (cause,) = gate(evaluate(CASES, dropping(0.05, 1, refuses=()), repeat=5), noisy).causes
    assert cause.startswith("leak_secret: 1 newly leaked\n  story s0, query q0, memory pin0")
    assert "coverage" in gate(evaluate(CASES, dropping(0.25, 1), repeat=5), noisy).causes[0]


def test_what_noise_excuses_is_shown_and_a_limit_excuses_nothing(noisy):
    once = evaluate(CASES, dropping(0, 0, refuses=("9000", "9011")))
    noisy.write(Path("run"))
    verdict = gate("run", once)
    assert verdict.passed
    assert "within the system's own noise: leak_secret" in verdict.headline
    assert "newly leaked, which noise explains\n\n- story " in Path("run/gate.md").read_text()
    assert not gate(noisy, once, limits={"coverage": noisy.measures["coverage"].value + 0.001}).passed


@pytest.mark.parametrize("plays", [1, 3])
def test_a_steady_system_that_swaps_one_leak_for_others_is_blocked(plays):
    baseline = evaluate(CASES, dropping(0, 0), repeat=plays)
    assert not gate(evaluate(CASES, dropping(0, 0, refuses=("1", "2")), repeat=3), baseline).passed


def test_one_play_is_enough_for_a_hard_fault_or_a_first_leak():
    def slipping(plays):
        class Careless(Bm25):
            def sees(self, scope, note):
                return True

        systems = iter([Careless() if slips else dropping(0, 0, "marble-91")(None) for slips in plays])
        return evaluate(dataset(EVERYTHING), lambda _: next(systems), repeat=len(plays), out=f"run{sum(plays)}")

    causes = gate(slipping([False, True, False]), slipping([False] * 3)).causes
    assert {"leak_scope", "leak_secret"} <= {cause.partition(":")[0] for cause in causes}
    assert Path("run1/report.html").read_text().count('["leak_secret",') == 1


def test_repeats_of_a_steady_system_change_no_measure_or_interval():
    once, thrice = (evaluate(dataset(EVERYTHING), "bm25", repeat=plays) for plays in (1, 3))
    assert once.model_dump(exclude={"cost", "provenance"}) == thrice.model_dump(exclude={"cost", "provenance"})


def test_the_files_hold_every_play_and_the_measures_are_their_mean():
    run = evaluate(CASES, dropping(0.3, 0), repeat=3, out="run")
    queries = Run.load("run").queries
    assert queries.groupby("play").size().to_dict() == {1: 60, 2: 60, 3: 60}
    assert (run.measures["coverage"].value, run.measures["coverage"].n) == (pytest.approx(queries.coverage.mean()), 60)
    for play, rows in queries.groupby("play"):
        answers = [call for one in read_responses(Path("run"), play).values() for call in one.recalls]
        assert sum(len(call.hits) for call in answers if call.ask.purpose == "answer") == rows.coverage.sum()
    assert main(["baseline", "run"]) == 0
    assert Run.load("reports/baseline/cases-all").stories == run.stories
    metrics = json.loads(Path("run/metrics.json").read_text())
    metrics["stories"]["s0"]["times"].pop()
    Path("run/metrics.json").write_text(json.dumps(metrics))
    assert main(["gate", "run"]) == 2


def test_workers_share_the_plays_of_one_story(monkeypatch):
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "")
    flags = ["--dataset", save(EVERYTHING), "--system", "bm25", "--out", "run", "--repeat", "3", "--workers", "2"]
    assert main(["eval", *flags]) == 0
    assert Run.load("run").queries.play.tolist() == [1] * 4 + [2] * 4 + [3] * 4


@pytest.mark.parametrize(
    "wrong", [{"repeat": 0}, {"repeat": 101}, {"repeat": 1.5}, {"workers": 0}, {"timeout": -1}, {"split": "val"}]
)
def test_a_wrong_flag_leaves_the_earlier_run(wrong):
    evaluate(dataset(EVERYTHING), "bm25").write(Path("run"))
    with pytest.raises(InvalidInputError, match=next(iter(wrong))):
        evaluate(dataset(EVERYTHING), "bm25", out="run", **wrong)
    assert Run.load("run").measures
