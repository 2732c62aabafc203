"""Make room in a memory file. No entry leaves before the engine holds its very text."""

import json
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from memsys.core.checks import MAX_TEXT_CHARS
from memsys.core.clock import now
from memsys.core.errors import NotFoundError
from memsys.core.records import Record, Scope, Source
from memsys.engine import Memory
from memsys.hermes.files.format import DELIMITER, MemoryFile, entry_key, size
from memsys.hermes.files.usage import UseCounts
from memsys.hermes.plugin.settings import data_folder
from memsys.hermes.statements import SHORTEST_STATEMENT, repeats, statements, telling_words, without

FULL_PERCENT = 80
# Well below the trigger, so that the next few writes need no consolidation.
TARGET_PERCENT = 70
SOURCE_OF: dict[str, Source] = {"memory": "agent", "user": "user"}


def moved_folder(home: Path) -> Path:
    """Where there is a mirror, an empty file here tells it that the entry of that digest was moved, not removed."""
    return data_folder(home) / "moved"


def merged(first: str, second: str) -> str | None:
    """One entry that says what both do, if they overlap.

    Entries that only share a topic stay apart: joining them saves two characters, and Hermes replaces whole entries.
    """
    shorter, longer = sorted((second, first), key=len)
    if repeats(shorter, longer):
        return longer
    shared = set(statements(first)) & set(statements(second))
    if any(len(telling_words(statement)) >= SHORTEST_STATEMENT for statement in shared):
        return f"{first}\n{without(second, shared)}".strip()
    return None


class Consolidation:
    """One pass over one file. The engine is written with the file unlocked, so each step looks at the file again."""

    def __init__(self, file: MemoryFile, memory: Memory, scope: Scope) -> None:
        self._file, self._memory = file, memory
        # Erasing the session that moved an entry must not erase the entry.
        self._scope = replace(scope, session=None)
        self._usage = UseCounts(file.home, file.target)
        self._left: list[str] = []

    def run(self, needed: int) -> list[str]:
        limit, entries = self._file.limit(), self._file.read()
        room = limit - (needed + len(DELIMITER) if needed else 0)
        is_full = size(entries) * 100 >= limit * FULL_PERCENT or size(entries) > room
        # In shadow mode the engine recalls nothing, so what moved there could not be found.
        if not is_full or self._memory.config.policy_of(self._scope.org).shadow:
            return []
        for first, second in combinations(entries, 2):
            if {first, second}.isdisjoint(self._left) and (both := merged(first, second)):
                self._exchange([entry for entry in (first, second) if entry != both], both)
        for entry in self._usage.least_first(self._file.read()):
            if size(self._file.read()) <= min(room, limit * TARGET_PERCENT // 100):
                break
            self._exchange([entry], None)
        self._usage.update(self._file.read())
        return self._left

    def _exchange(self, leaving: list[str], replacement: str | None) -> None:
        copies = {entry: self._copy(entry) for entry in leaving if not self._is_held(entry)}
        is_done = False
        if all(map(self._is_held, leaving)):
            with self._file.editing() as entries:
                if is_done := set(leaving) <= set(entries):
                    for entry in leaving:
                        with suppress(FileNotFoundError):
                            (moved_folder(self._file.home) / entry_key(entry)).touch(mode=0o600)
                    if replacement and replacement not in entries:
                        entries.insert(entries.index(leaving[0]), replacement)
                    entries[:] = [entry for entry in entries if entry not in leaving]
        if is_done:
            self._left += leaving
            if replacement:
                self._usage.inherit(replacement, leaving)
            return
        # The guard changed or withheld a copy, or someone removed the entry meanwhile.
        for id in filter(None, copies.values()):
            with suppress(NotFoundError):
                self._memory.forget(id, self._scope)

    def _copy(self, entry: str) -> str | None:
        """Imported, because `remember` could fold it into a near repeat. An old note must supersede no other claim."""
        if len(entry) > MAX_TEXT_CHARS:
            return None
        offered = [{"text": entry, "source": SOURCE_OF[self._file.target]}]
        id = self._memory.import_(json.dumps(offered), self._scope)[0].id
        for record in self._memory.history(id, self._scope) if id else ():
            if record.replaced_by == id:
                self._memory.reinstate(record.id, self._scope)
        return id

    def _is_held(self, entry: str) -> bool:
        ids = [id for id, _, text in self._memory.store.outlines.texts(self._scope.owner) if text == entry]
        return any(map(self._lasts, self._memory.memories_with_ids(ids, self._scope)))

    def _lasts(self, record: Record) -> bool:
        """An outdated record counts: copying its text again would make it current again."""
        is_temporary = record.expires is not None or record.type in self._memory.config.retention_days
        is_kept = record.standing(now()) not in ("quarantined", "expired", "withdrawn")
        return is_kept and not is_temporary and self._scope.sees(record.scope)
