import re
import sys
from pathlib import Path

import pytest
from helpers import EVERYTHING, ROOT, dataset, run
from ruamel.yaml import YAML

from memsys.cli import main
from memsys.harness import audit
from memsys.harness.gate.rules import Result, gate
from memsys.harness.loaders import load_dataset
from memsys.harness.runs import Run
from memsys.harness.starter import COMMANDS
from memsys.harness.starter.templates.my_memory import MyMemory

QUICKSTART = (ROOT / "docs" / "quickstart.md").read_text("utf-8")


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("memsys.harness.tracking.log_run", lambda *_: "not logged")
    assert main(["init"]) == 0
    yield
    sys.modules.pop("my_memory", None)


def test_the_workflow_and_the_quickstart_run_commands_that_pass(project):
    steps = YAML(typ="safe").load(Path(".github/workflows/memory.yml"))["jobs"]["gate"]["steps"]
    assert tuple(step["run"] for step in steps if step.get("run", "").startswith("memsys")) == COMMANDS
    assert "\n".join(COMMANDS) in QUICKSTART
    assert [main(command.split()[1:]) for command in COMMANDS] == [0, 0]
    assert Run.read(Path("runs/mine")).measures["coverage"].value == 1
    assert list(audit.warnings(load_dataset("cases.csv"))) == []


def test_the_template_passes_on_other_cases_too():
    Path("quick.csv").write_text(re.findall(r"```csv\n(.*?)```", QUICKSTART, re.DOTALL)[0])
    for cases in (dataset(EVERYTHING), load_dataset("quick.csv")):
        assert gate(run(cases, MyMemory), None).result == Result.PASS


def test_init_never_overwrites(capsys):
    Path("new").mkdir()
    Path("new/cases.csv").write_text("mine")
    assert main(["init", "new"]) == 0
    assert Path("new/cases.csv").read_text() == "mine"
    assert "class MyMemory" in Path("new/my_memory.py").read_text()
    assert f"Kept {Path('new/cases.csv')}" in capsys.readouterr().out
