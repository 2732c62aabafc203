import os
from pathlib import Path

import pytest
from hypothesis import settings

from memsys import Memory, Scope

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and logs nowhere else."""
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)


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
