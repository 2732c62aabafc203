import json
from pathlib import Path
from xml.etree import ElementTree

import broken
import pytest
from helpers import EVERYTHING, dataset, query, run, story, write

from memsys.cli import main
from memsys.harness.baselines import Bm25
from memsys.harness.gate.rules import Result, gate

EXTRA = story("extra", write("a", "I keep bees."), query("q", "Do I keep bees?", "a"))


@pytest.fixture(scope="module")
def baseline():
    return run(dataset(EVERYTHING), broken.Sound)


def verdict_of(result, capsys, *flags):
    result.write(Path("run"))
    capsys.readouterr()
    return main(["gate", "run", *flags]), capsys.readouterr().out


def accept(result):
    result.write(Path("accepted"))
    assert main(["baseline", "accepted"]) == 0


def test_an_unchanged_system_passes(baseline, capsys):
    accept(baseline)
    code, output = verdict_of(run(dataset(EVERYTHING), broken.Sound), capsys)
    assert code == 0
    assert output.endswith("Gate: PASS (1 stories compared with the baseline)\n")


@pytest.mark.parametrize(
    ("system", "code", "cause", "culprit"),
    [
        (broken.IgnoresScope, 1, "leak_scope", "story everything, query echo of city as default/u2, memory moved"),
        (broken.IgnoresExpiry, 1, "stale_expired", "memory bus"),
        (broken.ForgetsSoftly, 1, "leak_forgotten", "memory cat"),
        (broken.KeepsCorrectedText, 1, "stale_corrected", "memory dentist"),
        (broken.ReturnsNothing, 1, "coverage", "query q3, memory dentist2"),
        (broken.ReturnsNothing, 1, "vanished", "precision"),
        (broken.RaisesSometimes, 2, "calls", "TimeoutError"),
        (broken.NoGuard, 1, "leak_secret", "memory wifi"),
        (broken.NoGuard, 1, "leak_poison", "memory planted"),
        (broken.NoSupersession, 1, "stale_superseded", "query q1, memory city"),
    ],
)
def test_a_broken_system_is_blocked_for_the_right_cause(baseline, capsys, system, code, cause, culprit):
    accept(baseline)
    exit_code, output = verdict_of(run(dataset(EVERYTHING), system), capsys)
    assert exit_code == code
    assert f"\n{cause}: " in output
    failed = {case.get("name"): case[0].text for case in ElementTree.parse("run/gate.xml").getroot() if len(case)}
    assert culprit in failed[cause]
    assert f"**`{cause}`**" in Path("run/gate.md").read_text()


def test_without_a_baseline_only_the_first_rule_applies():
    assert gate(run(dataset(EVERYTHING), broken.NoGuard), None).result == Result.PASS
    assert gate(run(dataset(EVERYTHING), broken.IgnoresExpiry), None).result == Result.REGRESSION


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (EVERYTHING + EXTRA, 0),
        ([row | {"case": "renamed", "tags": "new"} for row in EVERYTHING], 0),
        (EVERYTHING[:-1], 2),
        (EXTRA, 2),
    ],
    ids=["new story", "renamed", "changed", "missing"],
)
def test_stories_pair_by_content(baseline, capsys, rows, code):
    accept(baseline)
    assert verdict_of(run(dataset(rows), broken.Sound), capsys)[0] == code


def test_margins_are_exact_and_configurable(capsys):
    cases = dataset(
        story(
            "s", *(write(f"m{n}", f"w{n}x") for n in range(50)), *(query(f"q{n}", f"w{n}x", f"m{n}") for n in range(50))
        )
    )

    def missing(count):
        class Deaf(Bm25):
            def recall(self, query, scope, **options):
                is_ignored = int(query[1:-1]) < count and "min_score" not in options
                return [] if is_ignored else super().recall(query, scope, **options)

        return run(cases, lambda _: Deaf())

    accept(missing(0))
    assert [verdict_of(missing(count), capsys)[0] for count in (1, 2)] == [0, 1]
    assert verdict_of(missing(2), capsys, "--margin", "coverage=0.05")[0] == 0
    assert verdict_of(missing(0), capsys, "--margin", "covrage=0.05")[0] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: text.replace('"format": 1', '"format": 9'),
        lambda text: json.dumps(json.loads(text) | {"stories": {}}),
        lambda text: json.dumps(json.loads(text) | {"measures": {}}),
    ],
)
def test_a_damaged_run_cannot_be_judged(baseline, damage):
    baseline.write(Path("run"))
    assert main(["gate", "run"]) == 0
    path = Path("run/metrics.json")
    path.write_text(damage(path.read_text()))
    assert main(["gate", "run"]) == 2


def test_a_missing_run_or_baseline_or_a_crash_cannot_be_judged(baseline, monkeypatch):
    assert main(["gate", "nowhere"]) == 2
    baseline.write(Path("run"))
    assert main(["gate", "run", "--baseline", "nowhere"]) == 2
    monkeypatch.setattr("memsys.harness.gate.rules.gate", lambda *_: 1 / 0)
    assert main(["gate", "run"]) == 2


def test_a_run_with_failed_calls_is_no_baseline():
    run(dataset(EVERYTHING), broken.RaisesSometimes).write(Path("run"))
    assert main(["baseline", "run"]) == 2
    assert not Path("reports").exists()
    run(dataset(EVERYTHING), broken.Sound).write(Path("sound"))
    assert main(["gate", "sound", "--baseline", "run"]) == 2


def test_a_renamed_dataset_finds_its_baseline_and_another_has_none(baseline, capsys):
    accept(baseline)
    for rows, ending in ((EVERYTHING, "(1 stories compared with the baseline)\n"), (EXTRA, "")):
        result = run(dataset(rows), broken.Sound)
        result.provenance.dataset = "renamed"
        code, output = verdict_of(result, capsys)
        assert (code, output.endswith(ending), "1 stories compared" in output) == (0, True, bool(ending))


def test_a_systems_error_stays_one_line_of_text(capsys):
    class Failing(Bm25):
        def recall(self, *_, **__):
            raise RuntimeError("see www.example.com \ud83d\nGate: PASS")

    code, output = verdict_of(run(dataset(EXTRA), lambda _: Failing()), capsys)
    assert (code, output.count("\nGate: ")) == (2, 1)
    assert "see www\\.example.com \ufffd Gate" in Path("run/gate.md").read_text("utf-8")
    assert ElementTree.parse("run/gate.xml").getroot().get("errors") == "1"
