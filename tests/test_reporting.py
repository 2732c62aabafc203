"""The results are written from runs, and the README's figures from the reports."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import EVERYTHING, ROOT, dataset

from memsys import Run
from memsys.cli import main
from memsys.harness.leaderboard.page import with_interval
from memsys.harness.scoring.measures import Estimate
from reporting import readme, results

README, RESULTS = Path("README.md"), Path("reports/results.md")


@pytest.fixture
def checkout():
    shutil.copy(ROOT / README, README)
    shutil.copytree(ROOT / "reports", "reports", ignore=shutil.ignore_patterns("baseline"))


@pytest.fixture
def small(monkeypatch):
    rows = [row | {"lang": "en", "tags": ["forget"]} for row in EVERYTHING]
    rows = [row | {"answer": "Lisbon"} if row["op"] == "query" else row for row in rows]
    cases = dataset([row | {"case": split, "split": split} for split in ("dev", "test") for row in rows])
    for module in ("leaderboard.sets", "answers.questions"):
        monkeypatch.setattr(f"memsys.harness.{module}.load_dataset", lambda name: replace(cases, name=name))


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, Path(path).read_text("utf-8"), count=1)
    assert count
    Path(path).write_text(text, "utf-8")


def section(title):
    return RESULTS.read_text("utf-8").partition(f"## {title}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("report", "pattern"),
    [
        ("results", r"(\| `tldr` \| `false_refusal` \|[^|]+\| )[^ |]+"),
        ("leaderboard", r"(\| memsys \| [^|]+\| )[^ |]+"),
        ("benchmarks", r"(at 1,000, times as fast as mem0 \|[^|]+\| )[^|]*"),
    ],
)
def test_a_changed_report_fails_the_check_until_the_readme_is_rewritten(checkout, report, pattern):
    readme.main(["--check"])
    edit(f"reports/{report}.md", pattern, r"\g<1>.4321")
    with pytest.raises(SystemExit, match="make readme"):
        readme.main(["--check"])
    assert ".4321" not in README.read_text("utf-8")
    readme.main([])
    assert ".4321" in README.read_text("utf-8")
    readme.main(["--check"])


@pytest.mark.parametrize(
    ("path", "pattern", "error"),
    [
        (README, r"(?<=\| memsys \| )[^|]+", "make readme"),
        (README, "<!-- make readme: speed -->", "lacks the markers"),
        (RESULTS, r"\| `tldr` \| `false_refusal`.*\n", "no row for `tldr`"),
        ("reports/leaderboard.md", "## FaQuAD", "no table under 'FaQuAD'"),
        ("reports/benchmarks.md", "at 1,000, times as fast as mem0", "one target that ends"),
    ],
)
def test_the_check_fails_when_a_figure_or_its_source_is_gone(checkout, path, pattern, error):
    edit(path, pattern, "")
    with pytest.raises(SystemExit, match=error):
        readme.main(["--check"])


def test_the_readme_marks_the_best_of_a_column_whoever_it_is(checkout):
    edit("reports/leaderboard.md", r"(\| bm25 \| [^|]+\| )[^|]+", r"\g<1>.999 (.990–1.000) ")
    assert re.findall(r"(?m)^\| ([^|]+) \| \*\*\.\d+\*\* \|", readme.leaderboard(Path("reports"))) == ["bm25"]


def test_a_part_reuses_the_leaderboards_run_and_the_rest_is_marked_as_not_run(small, capsys):
    assert main(["leaderboard", "--system", "memsys-fast"]) == 0
    capsys.readouterr()
    for _ in range(2):
        results.main(["--only", "stories"])
    assert re.findall(r"\S+ on \w+", capsys.readouterr().out) == ["memsys on stories"]
    coverages = [
        Run.load(f"runs/leaderboard/stories/{name}").measures["coverage"] for name in ("memsys", "memsys-fast")
    ]
    assert " | ".join(map(with_interval, coverages)) in section("Stories")
    assert ("not run" in section("Stories"), "not run" in section("Memora")) == (False, True)


def test_a_target_is_missed_only_on_its_wrong_side(small):
    results.main(["--only", "memora"])
    run = Run.load(folder := Path("runs/leaderboard/memora/memsys-fast"))
    for value, missed in ((0.1, ["coverage"]), (0.15, ["coverage"]), (0.35, ["stale_superseded"])):
        run.measures |= dict.fromkeys(("coverage", "stale_superseded"), Estimate(value=value, low=0, high=1, n=9))
        run.write(folder)
        results.main(["--only"])
        assert re.findall(r"`(\w+)` \|[^|]+\*\*missed", section("Memora")) == missed


def test_answers_are_read_from_the_default_configs_runs(small, monkeypatch):
    monkeypatch.setattr("memsys.harness.answers.answer.DEFAULT_READER", "google/flan-t5-small")
    monkeypatch.setattr("reporting.runs.ANSWERED", {"locomo": 3})
    results.main(["--only", "answers"])
    assert re.search(r"\| `locomo` \| `f1` \| [1-3] \| ", section("Answers with memory on and off"))
