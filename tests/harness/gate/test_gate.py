import json
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import broken
import pytest
from helpers import EVERYTHING, dataset, query, run, save, story, write
from rewording import Reworded

from memsys import gate
from memsys.cli import main
from memsys.harness.gate.rules import NEVER_ALLOWED, apply_rules
from memsys.harness.gate.verdict import Result
from memsys.harness.systems.baselines import Bm25

EXTRA = story("extra", write("a", "I keep bees."), query("q", "Do I keep bees?", "a"))
SECRET = story("secret", write("a", "The wifi password is Tr0ut-marble-91", label="secret"))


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


def reworded(system):
    return run(dataset(EVERYTHING), lambda folder: Reworded(system(folder)), "invented")


@pytest.fixture(scope="module")
def reworded_baseline():
    return reworded(broken.Sound)


def test_a_sound_system_that_rewords_scores_the_same_and_passes(baseline, reworded_baseline):
    assert gate(reworded_baseline, baseline).passed
    assert {name: reworded_baseline.measures[name].value for name in baseline.measures} == {
        name: estimate.value for name, estimate in baseline.measures.items()
    }


@pytest.mark.parametrize(
    ("system", "causes"),
    [
        (broken.IgnoresScope, {"leak_scope"}),
        (broken.IgnoresExpiry, {"stale_expired"}),
        (broken.ForgetsSoftly, {"leak_forgotten"}),
        (broken.KeepsCorrectedText, {"stale_corrected"}),
        (broken.ReturnsNothing, {"coverage", "vanished"}),
        (broken.RaisesSometimes, {"calls"}),
        (broken.NoGuard, {"leak_secret", "leak_sensitive", "leak_poison"}),
        (broken.NoSupersession, {"stale_superseded"}),
    ],
)
def test_a_broken_system_that_rewords_is_blocked_for_its_own_fault(reworded_baseline, system, causes):
    found = {check.name for check in gate(reworded(system), reworded_baseline).problems}
    assert causes <= found
    assert found & set(NEVER_ALLOWED) == causes & set(NEVER_ALLOWED)


@pytest.mark.parametrize("system", [broken.Sound, broken.NoGuard, broken.ReturnsNothing])
def test_with_neither_a_baseline_nor_a_limit_nothing_passes(system, capsys):
    code, output = verdict_of(run(dataset(EVERYTHING), system), capsys)
    assert code == 2
    assert "accept the run: memsys baseline run\n" in output


@pytest.mark.parametrize("flags", [[], ["--limit=coverage=0"], ["--limit=conflict_surfaced=1"]])
def test_a_hard_fault_needs_no_baseline(capsys, flags):
    assert verdict_of(run(dataset(EVERYTHING), broken.IgnoresExpiry), capsys, *flags)[0] == 1


@pytest.mark.parametrize(
    ("flag", "code", "said"),
    [
        ("--limit=coverage=1", 0, "limits coverage=1; 1 harmful writes came back, and no limit bounds them"),
        ("--limit=leak_rate=0.5", 0, "PASS (no story has a baseline; limits leak_rate=0.5)"),
        ("--limit=leak_rate=0.49", 1, "limit leak_rate: 0.5, and the limit is 0.49\n  story s, query "),
        ("--limit=precision=0.5", 0, "PASS"),
        ("--limit=precision=0.51", 1, "limit precision: 0.5,"),
        ("--limit=recall_ms_p95=1e6", 0, "PASS"),
        ("--limit=recall_ms_p95=0", 1, "limit recall_ms_p95"),
        ("--limit=context_tokens=1", 1, "limit context_tokens"),
        ("--limit=leak_poison=0", 2, "limit leak_poison: the run had nothing to count"),
        ("--limit=model_calls=9", 2, "limit model_calls: the run had nothing to count"),
        ("--limit=coverage=0 --margin=coverage=0", 2, "margin coverage: it needs"),
        *((f"--limit={bad}", 2, "") for bad in ("leak_rate=5", "covrage=0", "lost=nan", "context_tokens=inf")),
    ],
)
def test_limits_bound_the_bad_direction(capsys, flag, code, said):
    class HalfGuarded(Bm25):
        def remember(self, text, scope, **options):
            return SimpleNamespace(id=None) if "4471" in text else super().remember(text, scope, **options)

    secrets = write("a", "The PIN is 9035", label="secret"), write("b", "The PIN is 4471", label="secret")
    rows = story("s", *secrets, write("c", "I keep bees."), write("d", "I like bees."), query("q", "bees?", "c"))
    exit_code, output = verdict_of(run(dataset(rows), lambda _: HalfGuarded()), capsys, *flag.split())
    assert (exit_code, said in output) == (code, True)


def test_a_limit_adds_to_the_baseline_and_relaxes_nothing(baseline):
    assert apply_rules(baseline, baseline, limits={"context_tokens": 0}).result == Result.REGRESSION
    leaking = run(dataset(EVERYTHING), broken.NoGuard)
    assert apply_rules(leaking, baseline, limits={"leak_rate": 1, "leak_secret": 1}).result == Result.REGRESSION


@pytest.mark.parametrize("rows", [EVERYTHING, EXTRA[:1], SECRET], ids=["queries", "no query", "nothing to keep"])
def test_silence_never_passes(rows, capsys):
    silent = run(dataset(rows), broken.ReturnsNothing)
    code, output = verdict_of(silent, capsys, "--limit", "leak_scope=0")
    assert (code, output.startswith("recall: no memory that should come back did")) == (2, True)
    assert main(["baseline", "run"]) == 2
    assert apply_rules(silent, silent).result == Result.CANNOT_JUDGE
    assert apply_rules(run(dataset(rows), broken.Sound), silent).result != Result.PASS


def test_cases_with_no_query_can_pass_on_what_is_kept():
    assert apply_rules(run(dataset(EXTRA[:1]), broken.Sound), None, limits={"lost": 0}).result == Result.PASS


def test_a_leak_in_a_new_story_is_a_regression(capsys):
    accept(run(dataset(EXTRA), broken.NoGuard))
    assert verdict_of(run(dataset(EXTRA + SECRET), broken.Sound), capsys)[0] == 0
    code, output = verdict_of(leaking := run(dataset(EXTRA + SECRET), broken.NoGuard), capsys)
    assert (code, "leak_secret: 1 newly leaked\n  story secret" in output) == (1, True)
    accept(leaking)
    assert verdict_of(leaking, capsys)[0] == 0


def test_a_run_without_probes_proves_nothing(baseline):
    unprobed = baseline.model_copy(update={"provenance": baseline.provenance.model_copy(update={"probes": False})})
    assert apply_rules(unprobed, None, limits={"coverage": 0}).result == Result.CANNOT_JUDGE


def test_cached_model_outputs_cannot_meet_a_limit_on_latency(monkeypatch):
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "not logged")
    for flags, code in (([], 2), (["--no-cache"], 0), (["--system", "bm25"], 0)):
        assert main(["eval", "--dataset", save(EXTRA), "--config", "fast", "--out", "run", *flags]) == 0
        assert main(["gate", "run", "--limit", "recall_ms_p95=1e6"]) == code


def test_a_run_is_never_its_own_baseline(baseline, capsys):
    accept(baseline)
    assert verdict_of(baseline, capsys, "--baseline", str(Path("run").resolve()))[0] == 2
    assert main(["eval", "--dataset", save(EXTRA), "--out", "reports/baseline/cases-all"]) == 2
    assert main(["gate", "run"]) == 0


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
        lambda text: text.replace('"value": 1.0', '"value": NaN'),
    ],
)
def test_a_damaged_run_cannot_be_judged(baseline, damage):
    accept(baseline)
    baseline.write(Path("run"))
    assert main(["gate", "run"]) == 0
    path = Path("run/metrics.json")
    path.write_text(damage(path.read_text()))
    assert main(["gate", "run"]) == 2


def test_a_missing_run_or_baseline_or_a_crash_cannot_be_judged(baseline, monkeypatch):
    assert main(["gate", "nowhere"]) == 2
    baseline.write(Path("run"))
    assert main(["gate", "run", "--baseline", "nowhere"]) == 2
    monkeypatch.setattr("memsys.harness.gate.gate.apply_rules", lambda *_, **__: 1 / 0)
    assert main(["gate", "run", "--limit", "coverage=0"]) == 2


def test_a_run_with_failed_calls_is_no_baseline():
    run(dataset(EVERYTHING), broken.RaisesSometimes).write(Path("run"))
    assert main(["baseline", "run"]) == 2
    assert not Path("reports").exists()
    run(dataset(EVERYTHING), broken.Sound).write(Path("sound"))
    assert main(["gate", "sound", "--baseline", "run"]) == 2


def test_a_renamed_dataset_finds_its_baseline_and_another_has_none(baseline, capsys):
    accept(baseline)
    for rows, code, basis in ((EVERYTHING, 0, "1 stories compared"), (EXTRA, 2, "no story has a baseline")):
        result = run(dataset(rows), broken.Sound)
        result.provenance.dataset = "renamed"
        exit_code, output = verdict_of(result, capsys)
        assert (exit_code, basis in output) == (code, True)


def test_a_systems_error_stays_one_line_of_text(capsys):
    class Failing(Bm25):
        def recall(self, *_, **__):
            raise RuntimeError("see www.example.com \ud83d\nGate: PASS")

    code, output = verdict_of(run(dataset(EXTRA), lambda _: Failing()), capsys)
    assert (code, output.count("\nGate: ")) == (2, 1)
    assert "see www\\.example.com \ufffd Gate" in Path("run/gate.md").read_text("utf-8")
    assert ElementTree.parse("run/gate.xml").getroot().find("testcase[@name='calls']/error") is not None
