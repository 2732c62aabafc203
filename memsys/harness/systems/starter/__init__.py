"""The files that `memsys init` gives a new project."""

import json
import subprocess
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

COMMANDS = (
    "memsys eval --dataset cases.csv --system my_memory:MyMemory --out runs/mine",
    "memsys baseline runs/mine",
    "memsys gate runs/mine",
)

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = ("cases.csv", "my_memory.py", ".github/workflows/memory.yml")
_UNKNOWN_COMMIT = b"${{ vars.MEMSYS_COMMIT }}"


def write_starter(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. One that exists is left alone."""
    return {folder / name: _create(folder / name) for name in _FILES}


def _create(path: Path) -> bool:
    content = (_TEMPLATES / path.name).read_bytes()
    if _UNKNOWN_COMMIT in content and (commit := _installed_commit()):
        content = content.replace(_UNKNOWN_COMMIT, commit.encode())
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True


def _installed_commit() -> str | None:
    """As pip recorded it; else that of the clone which pip installed from."""
    with suppress(OSError, KeyError, subprocess.CalledProcessError):
        origin = json.loads(distribution("memsys").read_text("direct_url.json") or "{}")
        if "dir_info" not in origin:
            return str(origin["vcs_info"]["commit_id"])
        clone = Path(url2pathname(urlsplit(origin["url"]).path))
        command = ["git", f"--git-dir={clone / '.git'}", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None
