"""The finished stories of a run that is under way, so that the same command can carry on after an interruption."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from memsys.harness.cases.model import Story, digest
from memsys.harness.replay.calls import Transcript

CHECKPOINT_FORMAT = 1
CHECKPOINT_FILE = "checkpoint.jsonl"

_TRANSCRIPT = TypeAdapter(Transcript)


class Checkpoint:
    """It holds transcripts, whose canaries are already masked, and only digests of what the run was made with."""

    def __init__(self, folder: Path, **conditions: object) -> None:
        """`conditions` are whatever else must be the same for stories to carry over."""
        self.path = folder / CHECKPOINT_FILE
        self._conditions = conditions
        self._header: dict[str, object] = {}
        self._finished: dict[str, Transcript] = {}

    def resume(self, conditions: Mapping[str, object]) -> None:
        """Take over the stories of an earlier attempt, if it was made in the same way."""
        self._header = {"format": CHECKPOINT_FORMAT} | {
            name: digest(json.dumps(value, sort_keys=True))
            for name, value in {**conditions, **self._conditions}.items()
        }
        self._finished = {}
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            header = _parsed(file.readline())
            changed = [name for name, value in self._header.items() if header.get(name) != value]
            for line in map(_parsed, () if changed else file):
                with suppress(KeyError, ValueError):  # the line that was being written when the run died
                    self._finished[line["story"]] = _TRANSCRIPT.validate_python(line["transcript"])
        if changed:
            self.remove()
            cause = "cannot be read" if "format" in changed else f"differs in: {', '.join(changed)}"
            print(f"memsys: starting again, because the unfinished run in {self.path} {cause}", file=sys.stderr)
        elif count := len(self._finished):
            print(f"memsys: resuming; finished stories: {count}. To start again, delete {self.path}", file=sys.stderr)

    def finished(self, story: Story) -> Transcript | None:
        return self._finished.get(_key(story))

    def save(self, story: Story, transcript: Transcript) -> None:
        """A story with a failed call deserves another try, so it is not saved."""
        if transcript.errors:
            return
        line = {
            "story": _key(story),
            "transcript": _TRANSCRIPT.dump_python(transcript, mode="json", exclude_defaults=True),
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            # The line break comes first, to close a line that was cut short.
            file.write(f"{'' if file.tell() else json.dumps(self._header)}\n{json.dumps(line)}")

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def code_version(system_files: Iterable[Path]) -> str:
    """Of memsys, the system's own files, and the modules in the working folder, which it or a config may import."""
    return _own_code() + _contents({*system_files, *Path.cwd().glob("*.py")})


@cache
def _own_code() -> str:
    files = Path(__file__).parents[2].rglob("*")
    return _contents(file for file in files if file.suffix in (".py", ".toml", ".sql", ".npz"))


def _contents(files: Iterable[Path]) -> str:
    """Whatever their paths, which differ between machines."""
    digests = []
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(" ".join(sorted(digests)))


def _key(story: Story) -> str:
    return digest(f"{story.name} {story.hash}")


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}
