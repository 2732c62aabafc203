"""The finished stories of a run that is under way, so that the same command can carry on after an interruption."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from memsys.core.progress import warn
from memsys.harness.cases.model import Story, digest
from memsys.harness.replay.calls import Transcript

CHECKPOINT_FORMAT = 1
CHECKPOINT_FILE = "checkpoint.jsonl"

_TRANSCRIPT = TypeAdapter(Transcript)


class Checkpoint:
    """It holds transcripts, whose canaries are already masked, and only digests of what the run was made with."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / CHECKPOINT_FILE
        self._header: dict[str, object] = {}
        self._finished: dict[str, list[Transcript]] = {}

    def resume(self, conditions: Mapping[str, object]) -> None:
        """Take over the stories of an earlier attempt, if it was made in the same way."""
        self._header = {"format": CHECKPOINT_FORMAT} | {
            name: digest(json.dumps(value, sort_keys=True)) for name, value in conditions.items()
        }
        self._finished = {}
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            header = _parsed(file.readline())
            changed = [name for name, value in self._header.items() if header.get(name) != value]
            for line in map(_parsed, () if changed else file):
                with suppress(KeyError, ValueError):  # the line that was being written when the run died
                    transcript = _TRANSCRIPT.validate_python(line["transcript"])
                    self._finished.setdefault(line["story"], []).append(transcript)
        if changed:
            self.remove()
            cause = "cannot be read" if "format" in changed else f"differs in: {', '.join(changed)}"
            warn(f"starting again, because the unfinished run in {self.path} {cause}")
        elif count := sum(map(len, self._finished.values())):
            warn(f"resuming; finished stories: {count}. To start again, delete {self.path}")

    def finished(self, story: Story) -> list[Transcript]:
        """A transcript for each play."""
        return list(self._finished.get(_key(story), ()))

    def save(self, story: Story, transcript: Transcript) -> None:
        """A story with a failed call is not saved, so that it is played again."""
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


def _key(story: Story) -> str:
    return digest(f"{story.name} {story.hash}")


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}
