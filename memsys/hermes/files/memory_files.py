"""Edit Hermes' two built-in files. The engine guards each write, and keeps what no longer fits."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from memsys.core import checks
from memsys.core.errors import InvalidInputError, MemsysError, NotFoundError
from memsys.core.records import Admission, Scope
from memsys.engine import Memory
from memsys.hermes.files.consolidation import SOURCE_OF, Consolidation
from memsys.hermes.files.format import DELIMITER_LINE, TARGETS, MemoryFile, block, size
from memsys.hermes.files.usage import UseCounts
from memsys.hermes.statements import share_held, statements, tidy, without
from memsys.text.tokens import passages

_USED_SHARE = 0.6
_PASSAGE_TOKENS = 2_000
_WITHHELD = "[BLOCKED: the guard withheld this entry ({}). It is still in the file.]"


@dataclass(frozen=True, slots=True)
class SavedEntry:
    entry: str
    """As it stands in the file, with any secret cut out."""
    redacted: bool
    left: tuple[str, ...] = ()
    """The entries that made way for it: those moved to the engine by `add`, or the one that `replace` replaced."""


class MemoryFiles:
    """`target` is `"memory"` or `"user"`. What leaves a file goes to `scope` in the engine."""

    def __init__(self, home: str | os.PathLike[str], memory: Memory, scope: Scope) -> None:
        self._home, self._memory, self._scope = checks.path("home", home), memory, checks.scope(scope)
        self._snapshot: str | None = None

    def entries(self, target: str) -> list[str]:
        return MemoryFile(self._home, target).read()

    def add(self, target: str, content: str) -> SavedEntry:
        file = MemoryFile(self._home, target)
        limit = file.limit()
        entry, redacted = self._admitted(file, content, limit)
        left = [] if entry in file.read() else self.make_room(target, len(entry))
        with file.editing() as entries:
            if entry not in entries:
                _check_fit(file, entries, [*entries, entry], limit)
                entries.append(entry)
        return SavedEntry(entry, redacted, tuple(left))

    def replace(self, target: str, old_text: str, content: str) -> SavedEntry:
        """Replace the whole of the one entry that holds `old_text`."""
        file = MemoryFile(self._home, target)
        limit = file.limit()
        entry, redacted = self._admitted(file, content, limit)
        with file.editing() as entries:
            old = _only_match(file, entries, old_text)
            changed = list(dict.fromkeys(entry if other == old else other for other in entries))
            _check_fit(file, entries, changed, limit)
            entries[:] = changed
        UseCounts(self._home, target).inherit(entry, [old])
        return SavedEntry(entry, redacted, (old,))

    def remove(self, target: str, old_text: str) -> str:
        """Remove the one entry that holds `old_text`, and return it."""
        file = MemoryFile(self._home, target)
        with file.editing() as entries:
            entries.remove(old := _only_match(file, entries, old_text))
        UseCounts(self._home, target).update(entries)
        return old

    def discard(self, text: str, exempt: Collection[str] = ()) -> int:
        """Take a forgotten text out of both files, even from within an entry. Returns how many entries held it."""
        forgotten = set(statements(tidy(checks.text("text", text))))
        count, failure = 0, None
        for target in TARGETS if forgotten else ():
            file = MemoryFile(self._home, target)
            try:
                with file.editing() as entries:
                    holding = [entry for entry in entries if entry not in exempt and forgotten <= {*statements(entry)}]
                    rest = {entry: without(entry, forgotten) for entry in holding}
                    entries[:] = filter(None, [rest.get(entry, entry) for entry in entries])
                UseCounts(self._home, target).update(entries)
                count += len(rest)
            except MemsysError as error:
                failure = error  # the other file must still lose it
        if failure:
            raise failure
        return count

    def snapshot(self) -> str:
        """Both files as a block for the system prompt, frozen at the first call so that prompt caches hold."""
        if self._snapshot is None:
            files = [MemoryFile(self._home, target) for target in TARGETS]
            blocks = [block(file.target, self._shown(file), file.limit()) for file in files]
            self._snapshot = "\n\n".join(filter(None, blocks))
        return self._snapshot

    def make_room(self, target: str, needed: int = 0) -> list[str]:
        """Consolidate if the file is 80% full, or an entry of `needed` characters would not fit. Returns what left."""
        file = MemoryFile(self._home, target)
        _check_length(file, checks.count("needed", needed), file.limit())
        return Consolidation(file, self._memory, self._scope).run(needed)

    def note_use(self, texts: Iterable[str]) -> None:
        """An entry is used by each text, such as a recalled memory or a reply, that holds most of its words."""
        parts = [passages(text, _PASSAGE_TOKENS) for text in ([texts] if isinstance(texts, str) else texts)]
        for target in TARGETS:
            entries = self.entries(target)
            used = [
                entry
                for entry in entries
                for text in parts
                if any(share_held(entry, part) >= _USED_SHARE for part in text)
            ]
            UseCounts(self._home, target).update(entries, used)

    def _admitted(self, file: MemoryFile, content: str, limit: int) -> tuple[str, bool]:
        text = tidy(checks.text("content", content))
        if not text or "\0" in text or DELIMITER_LINE.search(text):
            raise InvalidInputError(
                "content must not be empty, or hold a NUL or a line with only §, which ends an entry"
            )
        _check_length(file, len(text), limit)
        [admission] = self._judged(file, [text], consent=False)
        if admission.record is None or admission.record.state == "quarantined":
            raise MemsysError(f"the guard refused this entry: {admission.reason}")
        return admission.record.text.strip(), admission.redacted

    def _shown(self, file: MemoryFile) -> list[str]:
        """Hand edits have passed no guard. What a person chose to write down is not too sensitive or too slight."""
        entries = file.read()
        shown = []
        for entry, admission in zip(entries, self._judged(file, entries, consent=True), strict=True):
            if admission.reason in ("instruction", "hidden_text", "secret", "policy"):
                shown.append(_WITHHELD.format(admission.reason))
            else:
                shown.append(admission.record.text if admission.record else entry)
        return shown

    def _judged(self, file: MemoryFile, texts: Sequence[str], *, consent: bool) -> list[Admission]:
        return self._memory.admit(texts, self._scope, source=SOURCE_OF[file.target], consent=consent)


def _only_match(file: MemoryFile, entries: Sequence[str], old_text: str) -> str:
    if not (wanted := tidy(checks.text("old_text", old_text))):
        raise InvalidInputError("old_text must not be empty")
    # An entry that is part of another could otherwise never be chosen.
    if wanted in entries:
        return wanted
    numbers = [number for number, entry in enumerate(entries, 1) if wanted in entry]
    if not numbers:
        raise NotFoundError(f"no entry of {file.path.name} holds that text; case matters")
    if len(numbers) > 1:
        listed = ", ".join(map(str, numbers))
        raise InvalidInputError(f"entries {listed} of {file.path.name} all hold that text; give more of it")
    return entries[numbers[0] - 1]


def _check_length(file: MemoryFile, length: int, limit: int) -> None:
    if length > limit:
        raise MemsysError(f"the entry has {length:,} characters; the limit of all {file.path.name} is {limit:,}")


def _check_fit(file: MemoryFile, before: Sequence[str], after: Sequence[str], limit: int) -> None:
    """A file that a hand edit left over its limit may still shrink."""
    if size(after) > max(limit, size(before)):
        raise MemsysError(
            f"{file.path.name} would have {size(after):,} of {limit:,} characters; shorten or remove an entry"
        )
