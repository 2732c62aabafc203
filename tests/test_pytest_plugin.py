import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

from memsys.harness.systems.starter import write_starter

pytest_plugins = ["pytester"]

PLUGIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["memsys"]
SUITE = """
from memsys.cli import main
from my_memory import MyMemory

class Hoarder(MyMemory):
    def forget(self, id, scope): pass

class Silent(MyMemory):
    def recall(self, *_, **__): return []

class Crashing(MyMemory):
    def recall(self, *_, **__): raise OSError("disk on fire")

def test_limits(memsys_gate): memsys_gate("cases.csv", MyMemory, limits={"coverage": 1, "recall_ms_p95": 1e6})
def test_broken_limit(memsys_gate): memsys_gate("cases.csv", MyMemory, limits={"leak_rate": 0})
def test_no_baseline(memsys_gate): memsys_gate("cases.csv", MyMemory, out="runs/first")
def test_own_baseline(memsys_gate): memsys_gate("cases.csv", MyMemory, out="runs/first", baseline="runs/first")

def test_accept(monkeypatch):
    monkeypatch.chdir("..")
    assert main(["baseline", "runs/first"]) == 0

def test_by_name(memsys_gate): assert memsys_gate("cases.csv", "my_memory:MyMemory").measures["coverage"].value == 1
def test_repeat(memsys_gate): assert memsys_gate("cases.csv", MyMemory, repeat=2).queries.play.max() == 2
def test_margins(memsys_gate): memsys_gate("cases.csv", MyMemory, margins={"speed": 1})
def test_hoarder(memsys_gate): memsys_gate("cases.csv", Hoarder)
def test_silent(memsys_gate): memsys_gate("cases.csv", Silent)
def test_crashing(memsys_gate): memsys_gate("cases.csv", Crashing)
def test_lambda(memsys_gate): memsys_gate("cases.csv", lambda folder: MyMemory(folder))
"""


def test_the_gate_passes_and_fails_a_suite_even_from_a_subfolder(pytester, monkeypatch):
    write_starter(pytester.path)
    pytester.makeini("[pytest]")
    pytester.makepyfile(**{"tests/test_memory": SUITE})
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(pytester.path))
    monkeypatch.chdir("tests")
    result = pytester.runpytest_subprocess("-p", PLUGIN)
    result.assert_outcomes(passed=5, failed=7)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        [
            *("*_ test_broken_limit _*", "Memory gate: REGRESSION (limit leak_rate)"),
            *("*_ test_no_baseline _*", "Memory gate: CANNOT JUDGE (baseline)", "*: memsys baseline *first"),
            *("*_ test_own_baseline _*", "*both the run and its baseline*"),
            *("*_ test_margins _*", "Memory gate: CANNOT JUDGE (margin speed=1*"),
            *("*_ test_hoarder _*", "leak_forgotten: 9 faults*", "*story changes*memory party", "Report: *report.html"),
            *("*_ test_silent _*", "coverage: 1.000 to 0.000*", "Gate: REGRESSION (4 stories compared*"),
            *("*_ test_crashing _*", "*disk on fire*", "Gate: CANNOT JUDGE*"),
        ]
    )


def test_loading_the_plugin_imports_nothing_heavy():
    code = f"import sys, pytest; old = set(sys.modules); import {PLUGIN}; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    others = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert others == {"memsys", "memsys.core", "memsys.core.errors", PLUGIN}
