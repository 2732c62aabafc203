"""What each setting counted in each story. A search is repeatable, so a study resumes by running over these again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from memsys.core.progress import warn
from memsys.core.records import Floats
from memsys.harness.cases.model import digest
from memsys.research.tuning.choice import TRACKED
from memsys.research.tuning.storage import digests

TALLY_FILE = "trials.jsonl"


class Tally:
    """The file holds only numbers and digests. With no `conditions`, a change could go unseen, so it is not used."""

    def __init__(self, folder: Path, conditions: Mapping[str, object] | None) -> None:
        self._path = folder / TALLY_FILE if conditions else None
        self._counts: dict[str, Floats] = {}
        if self._path and conditions:
            self._open(self._path, json.dumps(digests({**conditions, "measures": TRACKED})))

    def get(self, setting: str, story: str) -> Floats | None:
        return self._counts.get(digest(f"{setting} {story}"))

    def add(self, setting: str, story: str, counts: Floats) -> None:
        self._counts[key := digest(f"{setting} {story}")] = counts
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                # The line break comes first, to close a line that was cut short.
                file.write("\n" + json.dumps([key, counts.tolist()], separators=(",", ":")))

    def _open(self, path: Path, header: str) -> None:
        first, *lines = path.read_text("utf-8", "replace").split("\n") if path.exists() else [header]
        if first != header:
            warn(f"starting again: the system, its code or its budget differs from that of the trials in {path}")
        for line in lines if first == header else ():
            with suppress(ValueError, TypeError):
                key, counts = json.loads(line)
                self._counts[key] = np.array(counts, float).reshape(len(TRACKED), 2)
        if self._counts:
            warn(f"resuming. To start again, delete {path}")
        else:
            path.write_text(header, "utf-8")
