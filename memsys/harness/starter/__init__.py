"""The files that `memsys init` gives a new project."""

from pathlib import Path

COMMANDS = ("memsys eval --dataset cases.csv --system my_memory:MyMemory --out runs/mine", "memsys gate runs/mine")

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = ("cases.csv", "my_memory.py", ".github/workflows/memory.yml")


def write_starter(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. One that exists is left alone."""
    return {folder / name: _create(folder / name) for name in _FILES}


def _create(path: Path) -> bool:
    content = (_TEMPLATES / path.name).read_bytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
