import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import EVERYTHING, ROOT, dataset, run
from ruamel.yaml import YAML

from memsys import gate
from memsys.cli import main
from memsys.harness import audit
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.gate.verdict import Result
from memsys.harness.results.runs import Run
from memsys.harness.systems.starter import COMMANDS
from memsys.harness.systems.starter.templates.my_memory import MyMemory

QUICKSTART = (ROOT / "docs" / "quickstart.md").read_text("utf-8")


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "not logged")
    assert main(["init"]) == 0
    yield
    sys.modules.pop("my_memory", None)


def test_the_workflow_and_the_quickstart_run_commands_that_pass(project):
    steps = YAML(typ="safe").load(Path(".github/workflows/memory.yml"))["jobs"]["gate"]["steps"]
    in_ci = [step["run"] for step in steps if step.get("run", "").startswith("memsys")]
    assert in_ci == [COMMANDS[0], COMMANDS[2]]
    assert [main(command.split()[1:]) for command in in_ci] == [0, 2]
    assert "\n".join(COMMANDS) in QUICKSTART
    assert [main(command.split()[1:]) for command in COMMANDS] == [0, 0, 0]
    assert Run.load(Path("runs/mine")).measures["coverage"].value == 1
    assert list(audit.warnings(load_dataset("cases.csv"))) == []


def test_the_template_passes_on_other_cases_too():
    Path("quick.csv").write_text(re.findall(r"```csv\n(.*?)```", QUICKSTART, re.DOTALL)[0])
    for cases in (dataset(EVERYTHING), load_dataset("quick.csv")):
        assert gate(run(cases, MyMemory), None, limits={"coverage": 0.5}).result == Result.PASS


@pytest.mark.parametrize("source", ["git", "clone", "archive", "wheel"])
def test_the_workflow_installs_one_commit_on_current_actions(source, monkeypatch, tmp_path):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["commit", "--allow-empty", "-m", "first"], ["rev-parse", "HEAD"]):
        head = subprocess.run([*git, *command], capture_output=True, text=True, check=True).stdout.strip()
    origin, commit = {
        "git": ({"vcs_info": {"commit_id": "a" * 40}}, "a" * 40),
        "clone": ({"dir_info": {}, "url": tmp_path.as_uri()}, head),
        "archive": ({"dir_info": {}, "url": (tmp_path / "unpacked").as_uri()}, None),
        "wheel": ({}, None),
    }[source]
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("memsys.harness.systems.starter.distribution", lambda _: installed)
    assert main(["init"]) == 0
    steps = YAML(typ="safe").load(Path(".github/workflows/memory.yml"))["jobs"]["gate"]["steps"]
    [install] = (step for step in steps if "env" in step)
    assert "@${MEMSYS_COMMIT:?" in install["run"]
    assert install["env"]["MEMSYS_COMMIT"] == (commit or "${{ vars.MEMSYS_COMMIT }}")
    first_on_node_24 = {"checkout": 5, "setup-python": 6, "cache": 5, "upload-artifact": 6}
    used = [step["uses"].removeprefix("actions/").split("@v") for step in steps if "uses" in step]
    assert [int(version) >= first_on_node_24[name] for name, version in used] == [True] * 4


def test_init_never_overwrites(capsys):
    Path("new").mkdir()
    Path("new/cases.csv").write_text("mine")
    assert main(["init", "new"]) == 0
    assert Path("new/cases.csv").read_text() == "mine"
    assert "class MyMemory" in Path("new/my_memory.py").read_text()
    assert f"Kept {Path('new/cases.csv')}" in capsys.readouterr().out
