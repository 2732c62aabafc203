import os
import uuid
from pathlib import Path

import postgres
import pytest
from hypothesis import settings

from memsys import Memory, Scope

pytest_plugins = ["servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and logs nowhere else."""
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "GITHUB_STEP_SUMMARY", "MEMSYS_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MEMSYS_STORE", str(tmp_path / "memory.db"))


@pytest.fixture(scope="session")
def server():
    if (programs := postgres.programs()) is None:
        # CI names the programs, and must not pass without them.
        (pytest.fail if os.environ.get("MEMSYS_TEST_PG_BIN") else pytest.skip)(postgres.HOW_TO_INSTALL)
    with postgres.running(programs) as started:
        yield started


@pytest.fixture
def url(server):
    """Of an empty PostgreSQL store."""
    return f"{server.url()}&schema=test_{uuid.uuid4().hex}"


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """A test that takes this or `store` is part of the contract, and runs on both databases."""
    return str(tmp_path / "memory.db") if request.param == "sqlite" else request.getfixturevalue("url")


@pytest.fixture
def store(location):
    with Memory.open(location, "fast") as opened:
        yield opened


@pytest.fixture
def me():
    return Scope(org="acme", user="ana")


@pytest.fixture
def memory(tmp_path):
    with Memory.open(tmp_path / "memory.db") as opened:
        yield opened


@pytest.fixture
def fast(tmp_path):
    with Memory.open(tmp_path / "memory.db", "fast") as opened:
        yield opened


@pytest.fixture
def public_data():
    folder = os.environ.get("MEMSYS_DATA_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set MEMSYS_DATA_DIR to the absolute path of the public data")
    return Path(folder)
