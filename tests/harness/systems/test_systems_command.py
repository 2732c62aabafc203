"""`memsys systems`: the list, installing, the conformance check, and registration."""

import re
import shutil
import tomllib
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT
from protocol_support import asking, evaluated, scripted

from memsys.cli import main
from memsys.harness.systems.baselines import Recent
from memsys.harness.systems.peers import catalogue


@pytest.fixture
def run(capsys):
    def call(*arguments, status=0):
        assert main(["systems", *arguments]) == status
        return "".join(capsys.readouterr())

    return call


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path / "cache"))


def test_the_list_says_what_each_missing_peer_needs(run, empty_cache, monkeypatch):
    monkeypatch.delenv("SUPERMEMORY_API_KEY", raising=False)
    rows = {line.split()[0]: line for line in run().splitlines() if line}
    peers = catalogue.peers()
    assert len(peers) == 11
    assert {"not run against the live service" in rows[name] for name, peer in peers.items() if peer.hosted} == {True}
    assert " ready " in rows["bm25"]
    assert "set $SUPERMEMORY_API_KEY" in run()
    assert "run `memsys systems install holographic`" in run("check", "holographic", status=2)
    assert "the peers are" in run("install", "../mem0", status=2)


def test_the_extras_match_the_peers():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    shared = {name: peer.requirements for name, peer in catalogue.peers().items() if name in extras}
    assert "mem0" in shared
    assert shared == {name: extras[name] for name in shared}


def test_a_peer_is_installed_into_its_own_environment_and_runs_there(run, empty_cache, monkeypatch, tmp_path):
    adapters = tmp_path / "adapters"
    adapters.mkdir()
    shutil.copy(catalogue.ADAPTERS / "adapter.py", adapters)
    (adapters / "toy_adapter.py").write_text("import toy_client\n")
    (adapters / "toy.toml").write_text('summary = "A toy"\nrequirements = ["toy-client==1"]\n')
    monkeypatch.setattr(catalogue, "ADAPTERS", adapters)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert "cannot install toy" in run("install", "toy", status=2)
    assert "memsys systems install toy" in run()
    with zipfile.ZipFile("toy_client-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy_client.py", Path(__file__).with_name("scripted_peer.py").read_text())
        wheel.writestr("toy_client-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy-client\nVersion: 1\n")
        wheel.writestr("toy_client-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("toy_client-1.dist-info/RECORD", "")
    assert "toy is installed" in run("install", "toy")
    assert "It conforms" in run("check", "toy")
    assert not Path("starts").exists()  # it worked in a scratch folder
    (adapters / "toy.toml").write_text('summary = "A toy"\nrequirements = ["toy-client==2"]\n')
    assert "memsys systems install toy" in run()


class Plain(Recent):
    def __init__(self, folder):
        super().__init__()


class Shares(Plain):
    def sees(self, scope, note):
        return scope.org == note.scope.org


class Lingers(Plain):
    def forget(self, id, scope):
        pass


class Appends(Plain):
    def correct(self, id, text, scope, *, at):
        return self.remember(text, scope)


class IgnoresK(Plain):
    def recall(self, query, scope, *, k, **options):
        return super().recall(query, scope, k=99, **options)


class Ascii(Plain):
    def remember(self, text, scope, **options):
        return super().remember(text.encode("ascii").decode(), scope, **options)


@pytest.mark.parametrize(
    ("system", "check"),
    [
        ("Shares", "scopes"),
        ("Lingers", "forget"),
        ("Appends", "correct"),
        ("IgnoresK", "recall"),
        ("Ascii", "any text"),
    ],
)
def test_the_check_names_the_one_thing_that_is_broken(run, system, check):
    assert re.findall(r"(?m)^(.*?) +FAIL", run("check", f"{__name__}:{system}", status=1)) == [check]


def test_returning_nothing_passes_no_check(run):
    assert "8 of 8 checks failed" in run("check", scripted("mute"), status=1)


def test_a_missing_capability_is_shown_and_is_no_failure(run):
    assert re.findall(r"(?m)^(.*?) +lacks", run("check", scripted("append-only"))) == ["correct", "forget", "expiry"]


def test_the_engine_conforms(run):
    assert run("check", "memsys", "--config", "fast").count(" pass") == 8


def test_a_package_registers_a_system_but_cannot_take_a_name(run, monkeypatch, tmp_path):
    info = tmp_path / "site" / "acme_memory-2.5.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-memory\nVersion: 2.5\n")
    (info / "entry_points.txt").write_text(f"[memsys.systems]\nacme = {__name__}:Plain\nbm25 = a:b\nworn = gone:make\n")
    monkeypatch.syspath_prepend(info.parent)
    assert re.findall(r"(?m)^(\w+) +registered", run()) == ["acme", "worn"]
    assert "cannot import system 'worn'" in run("check", "worn", status=2)
    result = evaluated(asking("cat"), "acme")
    assert (result.measures["coverage"].value, result.provenance.about.versions) == (1, {"acme-memory": "2.5"})
