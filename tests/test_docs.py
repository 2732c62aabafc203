"""The examples in the docs run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest
from helpers import EVERYTHING, ROOT, query, save, story, write

from memsys import Config
from memsys.cli import main
from memsys.engine.recall.signals import RERANK_SIGNALS, SIGNALS
from memsys.harness.experiment import Experiment
from memsys.harness.loaders import load_dataset
from memsys.harness.measures import MEASURES
from memsys.harness.tune.study import Outcome

PAGES = [
    ROOT / "README.md",
    *(page for folder in ("docs", "reports", "datasets") for page in (ROOT / folder).rglob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_hold(page):
    for code in blocks(page, "python"):
        exec(code, {})
    for toml in blocks(page, "toml"):
        Path("example.toml").write_text(toml)
        Config.load("example.toml")
    for rows in blocks(page, "jsonl"):
        Path("example.jsonl").write_text(rows)
        assert load_dataset("example.jsonl").stories
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_documented_signal_is_tuned(monkeypatch):
    page = ROOT / "docs" / "tuning.md"
    Path("my_signals.py").write_text(blocks(page, "python")[0])
    Path("money.toml").write_text(blocks(page, "toml")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    prices = story("prices", write("a", "A lesson is £36."), query("q", "How much is a lesson?", "a"))
    cases = save([row | {"split": "train"} for row in EVERYTHING + prices])
    assert main(["tune", "--config", "money.toml", "--dataset", cases, "--trials", "4"]) == 0
    trials = Outcome.model_validate_json(Path("runs/tune/study.json").read_text()).trials
    assert len({trial.parameters["recall.weights.notes.money"] for trial in trials}) > 1


def test_every_measure_and_signal_is_documented():
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("measures.md", "recall.md"))
    names = (*MEASURES, *SIGNALS, *RERANK_SIGNALS)
    assert [name for name in names if f"`{name}`" not in text and f"`{name.rpartition('_')[0]}_*`" not in text] == []


def test_every_signal_is_ablated():
    experiments = {path.stem: Experiment.read(path) for path in (ROOT / "experiments").glob("*.toml")}
    assert {name for variant in experiments["signals"].variants for name in variant.without} == SIGNALS.keys() - {
        "bias"
    }


def test_each_threat_names_tests_that_exist():
    rows = [line for line in (ROOT / "docs" / "threats.md").read_text("utf-8").splitlines() if line.startswith("|")][2:]
    named = [set(re.findall(r"`(test_\w+)`", row)) for row in rows]
    code = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert all(named)
    assert set().union(*named) <= set(re.findall(r"def (test_\w+)", code))
