"""How often each entry of the memory files was of use. Entries are named by a digest, never by their text."""

import json
import logging
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from memsys.core.files import replacing
from memsys.hermes.files.format import entry_key, locked

USAGE_FORMAT = 1

logger = logging.getLogger(__name__)


class UseCounts:
    def __init__(self, home: Path, target: str) -> None:
        self._path = home / "memsys" / f"usage-{target}.json"

    def least_first(self, entries: Iterable[str]) -> list[str]:
        """Ties keep their order, which in a file is oldest first."""
        counts = self._read()
        return sorted(entries, key=lambda entry: counts[entry_key(entry)])

    def update(self, entries: Collection[str], used: Iterable[str] = ()) -> None:
        """Count uses, and drop the counts of all but these entries."""
        with locked(self._path):
            before = self._read()
            counts = before + Counter(map(entry_key, used))
            kept = {key: counts[key] for key in map(entry_key, entries) if counts[key]}
            if kept != before:
                self._write(kept)

    def inherit(self, replacement: str, entries: Iterable[str]) -> None:
        """An entry that replaces others has their uses."""
        with locked(self._path):
            counts = self._read()
            if uses := sum(counts.pop(key, 0) for key in {*map(entry_key, entries), entry_key(replacement)}):
                self._write({**counts, entry_key(replacement): uses})

    def _write(self, counts: dict[str, int]) -> None:
        with replacing(self._path) as partial:
            partial.write_text(json.dumps({"format": USAGE_FORMAT, "uses": counts}), "utf-8")

    def _read(self) -> Counter[str]:
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["format"] == USAGE_FORMAT:
                return Counter({key: int(count) for key, count in saved["uses"].items()})
        except FileNotFoundError:
            return Counter()
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            pass
        # The counts only order the entries, so losing them must not stop a write.
        logger.warning("%s is not a usage file of format %d; counting starts again", self._path, USAGE_FORMAT)
        return Counter()
