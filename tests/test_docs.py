"""The examples in the docs run, and their links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import EVERYTHING, ROOT, query, save, story, write
from typer.core import TyperGroup

from memsys import Config
from memsys.cli import main, root_command
from memsys.engine.recall.signals import RERANK_SIGNALS, SIGNALS
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.scoring.measures import MEASURES
from memsys.harness.systems.peers.catalogue import ADAPTERS
from memsys.research.experiment import Experiment
from memsys.research.tuning.results import Study
from memsys.research.tuning.space_file import read_space

PAGES = [
    ROOT / "README.md",
    *(page for folder in ("docs", "reports", "datasets") for page in (ROOT / folder).rglob("*.md")),
]
EXTENDING = ROOT / "docs" / "extending.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    """The words of each command in its sh blocks, less comments, redirections and leading variables."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in script.splitlines():
        for command in re.split(r" (?:&&?|\|\|?)(?: |$)|; ", re.sub(r"(?:^| )(?:#|2?>).*", "", line)):
            yield shlex.split(re.sub(r"^\s*(?:\w+=\S+ )*(?:\.venv/bin/)?", "", command))


def save_files(page):
    """A block that opens with a comment such as `# my_signals.py` is that file."""
    for code in blocks(page, "(?:python|toml)"):
        if named := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(named[1]).write_text(code, "utf-8")


def parse(command, words):
    """Raises on a usage error, and runs nothing."""
    while isinstance(command, TyperGroup) and words:
        command, words = command.commands[words[0]], words[1:]
    assert not isinstance(command, TyperGroup) or command.invoke_without_command
    command.make_context("memsys", words)
    return command


def test_commands_parse():
    root = root_command()
    lines = [words for page in PAGES for words in commands(page) if words[:1] == ["memsys"]]
    assert len(lines) > 30
    for words in lines:
        if not {"--help", "--version"} & {*words}:
            parse(root, words[1:])


def test_each_command_has_an_example_that_parses(capsys):
    root = root_command()
    paths = [[name] for name in root.commands]
    paths += [[name, action] for name, one in root.commands.items() for action in getattr(one, "commands", ())]
    assert ["hermes", "sync"] in paths
    for path in paths:
        assert main([*path, "--help"]) == 0
        words = shlex.split(re.search(r"Example: memsys (.+)", capsys.readouterr().out)[1])
        assert words[: len(path)] == path
        parse(root, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_hold(page):
    for code in blocks(page, "python") if page != EXTENDING else ():
        exec(code, {})
    for toml in blocks(page, "toml"):
        Path("example.toml").write_text(toml)
        (read_space if toml.startswith("# space.toml") else Config.load)("example.toml")
    for rows in blocks(page, "jsonl"):
        Path("example.jsonl").write_text(rows)
        assert load_dataset("example.jsonl").stories
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_to_sections_hold(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.+)", (page.parent / (name or page.name)).read_text("utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], name


def test_the_documented_signal_is_tuned(monkeypatch):
    page = ROOT / "docs" / "tuning.md"
    Path("my_signals.py").write_text(blocks(page, "python")[0])
    Path("money.toml").write_text(blocks(page, "toml")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    prices = story("prices", write("a", "A lesson is £36."), query("q", "How much is a lesson?", "a"))
    cases = save([row | {"split": "train"} for row in EVERYTHING + prices])
    assert main(["tune", "--config", "money.toml", "--dataset", cases, "--trials", "4"]) == 0
    trials = Study.model_validate_json(Path("runs/tune/study.json").read_text()).trials
    assert len({trial.parameters["recall.weights.notes.money"] for trial in trials}) > 1


def test_the_documented_signal_takes_a_weight(monkeypatch, capsys):
    save_files(ROOT / "docs" / "tuning.md")
    config = Path("money.toml")
    config.write_text(config.read_text("utf-8") + "[recall.weights.notes]\nmoney = 2.0\n", "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    assert main(["remember", "A lesson costs €36.", "--consent", "--config", "money.toml"]) == 0
    capsys.readouterr()
    assert main(["recall", "What does a lesson cost?", "--min-score", "0", "--json", "--config", "money.toml"]) == 0
    [hit] = json.loads(capsys.readouterr().out)
    assert hit["signals"]["money"] == pytest.approx(2.0)


def test_the_extensions_work_as_documented(monkeypatch, capfd):
    save_files(EXTENDING)
    assert len(list(Path().glob("*.py"))) == len(blocks(EXTENDING, "python"))
    Path("faq.json").write_text(blocks(EXTENDING, "json")[0])
    shutil.copy(ADAPTERS / "adapter.py", ".")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "not logged")
    for program, *arguments in commands(EXTENDING):
        status = main(arguments) if program == "memsys" else subprocess.run([program, *arguments]).returncode
        assert status == 0, arguments
    printed, shown = capfd.readouterr().out, "".join(blocks(EXTENDING, "text")).splitlines()
    assert shown and [line for line in shown if line not in printed] == []


def test_the_architecture_draws_every_folder_and_names_only_what_exists():
    page, source = (ROOT / "docs" / "architecture.md").read_text("utf-8"), ROOT / "memsys"
    named = re.findall(r"`((?:core|text|models|engine|harness|research|hermes|serve|cli)/[\w/.-]*)`", page)
    named += re.findall(r"`memsys/([\w/.]+)`", EXTENDING.read_text("utf-8"))
    assert named and [name for name in named if not (source / name).exists() and "NAME" not in name] == []
    rows = [re.findall(r"(\w+)/", line) for line in page.split("```")[1].splitlines()[1:]]
    drawn = {top for top, *_ in rows} | {f"{top}/{inner}" for top, *rest in rows for inner in rest}
    packages = (*source.glob("*/__init__.py"), *source.glob("*/*/__init__.py"))
    assert drawn == {path.parent.relative_to(source).as_posix() for path in packages}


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
    assert named and all(named)
    assert set().union(*named) <= set(re.findall(r"def (test_\w+)", code))
