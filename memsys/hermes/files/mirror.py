"""Keep the engine in step with the built-in files.

Hermes reports only some of its writes and no hand edits, so the files themselves are compared with a record of them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from memsys.core.clock import local_now, now
from memsys.core.errors import MemsysError, NotFoundError, StoreError
from memsys.core.files import replacing
from memsys.core.records import Owner, Record, Scope, key_of
from memsys.core.versions import versions
from memsys.engine import Memory
from memsys.hermes.files.consolidation import Consolidation, moved_folder
from memsys.hermes.files.format import TARGETS, MemoryFile, entry_key, size
from memsys.hermes.files.memory_files import MemoryFiles
from memsys.hermes.history.losses import Loss
from memsys.hermes.history.traces import Trace
from memsys.hermes.plugin.settings import data_folder
from memsys.hermes.scopes import local_scope, owner_scope
from memsys.hermes.statements import statements, tidy, without

MIRROR_FORMAT = 1

BeforeErasing = Callable[[list[Record], list[str], list[str]], None]
"""Is told what goes with a removed entry, the entries that remain, and those of them that are new."""


class Copy(BaseModel):
    """An entry's counterpart in the engine."""

    owner: Owner | None
    id: str | None = None
    """None if the guard refused the entry, or nobody owns it."""
    confirmed: datetime | None = None
    """The memory's own, as the mirror left it. If that has changed, the memory was also said elsewhere.

    Where there is no memory, when the entry was found.
    """
    is_filed: bool = True
    """False if the entry was reported but is in no file, so that only another report removes it."""


class TakenOut(BaseModel):
    """Words that left a file with a withdrawn memory, and go back if that is undone. The store has their text."""

    owner: Owner
    id: str
    target: str
    key: str
    """The digest of the words."""
    was: Copy
    """Of the entry that held them."""


class MirrorState(BaseModel):
    format: int = Field(default=MIRROR_FORMAT, le=MIRROR_FORMAT)
    copies: dict[str, Copy] = {}
    """By the entry's digest, so that this file holds no text."""
    taken_out: list[TakenOut] = []


class MirroredFiles(MemoryFiles):
    def __init__(self, home: Path, memory: Memory, before_erasing: BeforeErasing = lambda *_: None) -> None:
        super().__init__(home, memory, local_scope(home))
        self._store = memory.store
        self._path = data_folder(home) / "mirror.json"
        self.lock = FileLock(f"{self._path}.lock", mode=0o600)
        self._before_erasing = before_erasing
        self._authors: dict[str, Scope | None] = {}

    def note_author(self, entry: str, scope: Scope | None) -> None:
        """All users share the files, but a copy belongs to the one whose agent wrote it; by default the local user."""
        if entry := tidy(entry):
            self._authors[entry_key(entry)] = scope

    def is_behind(self) -> bool:
        return self._entries().keys() != {key for key, copy in self._read().copies.items() if copy.is_filed}

    def follow_report(self, unfiled: str, old_text: str, scope: Scope) -> None:
        """A program that drives Hermes' `MemoryManager` itself may report writes and keep no files."""
        if not unfiled and all(copy.is_filed for copy in self._read().copies.values()):
            return
        with self._copies() as copies:
            self._follow_files(copies)  # a move that was cut short must not be taken for a removal later
            named = [
                copy
                for copy in copies.values()
                if old_text and not copy.is_filed and copy.owner == scope.owner
                if (record := self._record(copy)) and old_text in record.text
            ]
            if len(named) == 1:
                named[0].is_filed = True  # and, being in no file, removed
                self._follow_files(copies)
            if entry := tidy(unfiled):
                key = key_of((*scope.owner, entry))
                copies[key] = self._copy(entry, scope, copies).model_copy(update={"is_filed": False})

    def discard_as(self, text: str, scope: Scope) -> None:
        """Other gateway users' entries stay. The local user's go, since anyone's review may have written them."""
        copies, forgotten, exempt = self._read().copies, set(statements(tidy(text))), []
        for key, (_, entry) in self._entries().items():
            owner = self._copy_of(key, copies).owner
            if owner not in (None, scope.owner, self._scope.owner):
                exempt.append(entry)
            elif forgotten <= {*statements(entry)}:
                self.note_author(without(entry, forgotten), owner and owner_scope(owner))
        self.discard(text, exempt)

    def reconcile(self, losses: Sequence[Loss] = ()) -> None:
        with self._state() as state:
            self._follow_undoing(state)
            self._follow_engine(state.copies)
            for loss in losses:
                self._follow_loss(loss, state.copies)
                for record, trace in loss.withdrawals:
                    self._take_out(record, trace, state)
            self._follow_files(state.copies)

    def make_room(self, target: str, needed: int = 0) -> list[str]:
        return self.make_room_as(self._scope, target, needed)

    def make_room_as(self, scope: Scope, target: str, needed: int = 0) -> list[str]:
        """What moves is out of everyone else's reach, so this runs only if all the entries are that user's."""
        with self.lock:
            with self._copies() as copies:
                self._follow_files(copies)
            if any(copy.is_filed and copy.owner != scope.owner for copy in copies.values()):
                return []
            before = self.entries(target)
            try:
                return Consolidation(MemoryFile(self._home, target), self._memory, scope).run(needed)
            finally:
                for merged in set(self.entries(target)).difference(before):
                    self._authors.setdefault(entry_key(merged), scope)
                with self._copies() as copies:
                    self._follow_files(copies)

    def _follow_engine(self, copies: dict[str, Copy]) -> None:
        for key, (target, entry) in self._entries().items():
            copy = copies.get(key)
            if not (copy and copy.owner and copy.id):
                continue
            record = self._store.get(copy.owner, copy.id)
            if record is None:
                reasons = {one.id: one.reason for one in self._store.tombstones.stored(key_of(copy.owner))}
                # Of an erased session, what was also said elsewhere is kept under another id.
                is_held = any(text == entry for _, _, text in self._store.outlines.texts(copy.owner))
                if reasons.get(copy.id) in ("forget", "erase") and not is_held:
                    self.discard_as(entry, owner_scope(copy.owner))
                elif copy.id not in reasons or is_held:  # or another store, or an older backup: copy it again
                    self._authors[key] = owner_scope(copy.owner)
                    del copies[key]
            elif record.state == "corrected":
                latest = versions(partial(self._store.get, copy.owner), record)[-1]
                try:
                    self.replace(target, entry, latest.text)
                except MemsysError:  # the wrong text must go, even if the right one does not fit
                    self.discard_as(entry, owner_scope(copy.owner))
                del copies[key]
                copies[entry_key(latest.text)] = Copy(owner=copy.owner, id=latest.id)

    def _follow_loss(self, loss: Loss, copies: dict[str, Copy]) -> None:
        erased = loss.erasures.get(None)
        for key, (_, entry) in self._entries().items():
            for quotation in filter(None, (trace.quotation(entry) for trace in loss.traces)):
                self.discard_as(quotation, loss.scope)
            # An entry that the guard refused, or whose copy has expired, has no memory to go with.
            if erased and (copy := copies.get(key)) and copy.owner == loss.scope.owner and not self._record(copy):
                found = copy.confirmed or datetime.fromtimestamp(self._path.stat().st_mtime, UTC)
                if found <= erased:
                    self.discard_as(entry, loss.scope)

    def _take_out(self, record: Record, trace: Trace, state: MirrorState) -> None:
        """What forgetting the memory would take from the files."""
        owner = record.scope.owner
        for key, (_, entry) in self._entries().items():
            copy = state.copies.get(key)
            if not (words := entry if copy and (copy.owner, copy.id) == (owner, record.id) else trace.quotation(entry)):
                continue
            before = {(target, held): self._copy_of(held, state.copies) for target, held in self._places()}
            self.discard_as(words, owner_scope(owner))
            state.taken_out += [
                TakenOut(owner=owner, id=record.id, target=target, key=entry_key(words), was=before[target, held])
                for target, held in before.keys() - self._places()
            ]

    def _follow_undoing(self, state: MirrorState) -> None:
        for taken in list(state.taken_out):
            record = self._store.get(taken.owner, taken.id)
            if record and record.withdrawn_until:
                continue
            if record:
                texts = (one.text for one in (record, *self._store.wordings(taken.owner, record.id)))
                entry = tidy(next((text for text in texts if entry_key(tidy(text)) == taken.key), record.text))
                if self._put_back(taken.target, entry):
                    self.note_author(entry, taken.was.owner and owner_scope(taken.was.owner))
                    if taken.was.id == record.id:
                        state.copies.setdefault(entry_key(entry), taken.was)
            state.taken_out.remove(taken)

    def _put_back(self, target: str, entry: str) -> bool:
        """If the file has filled meanwhile, the store alone keeps it."""
        file = MemoryFile(self._home, target)
        limit = file.limit()
        with file.editing() as entries:
            if has_room := entry not in entries and size([*entries, entry]) <= limit:
                entries.append(entry)
        return has_room

    def _follow_files(self, copies: dict[str, Copy]) -> None:
        entries = self._entries()
        moved_folder(self._home).mkdir(mode=0o700, exist_ok=True)
        moved = {path.name for path in moved_folder(self._home).iterdir()} - entries.keys()
        kept = {copies[key].id for key in moved & copies.keys()}
        for copy in copies.values():
            if copy.id and copy.id in kept:
                copy.confirmed = None
        # Removals go first, or a reworded entry would count as a repeat of the one that it replaces.
        for key in copies.keys() - entries.keys():
            if copies[key].is_filed or not self._record(copies[key]):
                if key not in moved:
                    self._erase_copy(key, copies, {other: entry for other, (_, entry) in entries.items()})
                del copies[key]
        for key, (_, entry) in entries.items():
            if key not in copies:
                copies[key] = self._copy(entry, self._authors.get(key, self._scope), copies)
            self._authors.pop(key, None)

    def _erase_copy(self, key: str, copies: dict[str, Copy], entries: dict[str, str]) -> None:
        copy = copies[key]
        if not (copy.id and (record := self._record(copy))) or record.withdrawn_until:
            return
        scope = owner_scope(record.scope.owner)
        others = {other for other, one in copies.items() if one.id == copy.id} - {key}
        is_file_only = self._is_only_in_file(copy) and all(copies[other].is_filed for other in others)
        erased = self._memory.would_forget(copy.id, scope)
        if not is_file_only:  # only the entry's own wording goes
            erased = [one for one in erased if one.repeats and one.source == "agent" and entry_key(one.text) == key]
        self._before_erasing(erased, [*entries.values()], [entries[new] for new in entries.keys() - copies.keys()])
        with suppress(NotFoundError):
            for id in [copy.id] if is_file_only else [one.id for one in erased]:
                if id != copy.id:
                    self._memory.split(id, scope)
                self._memory.forget(id, scope)
        for other in others & entries.keys() if is_file_only else ():  # merged with it, so copied again
            self._authors[other] = scope
            del copies[other]

    def _copy(self, entry: str, scope: Scope | None, copies: dict[str, Copy]) -> Copy:
        if scope is None:
            return Copy(owner=None)
        mine = {copy.id for copy in copies.values() if copy.owner == scope.owner and self._is_only_in_file(copy)}
        outcome = self._memory.remember(entry, scope, source="agent", at=local_now())
        copy = Copy(owner=scope.owner, id=outcome.id, confirmed=None if outcome.id else now())
        if (record := self._record(copy)) and (outcome.status != "reinforced" or outcome.id in mine):
            for one in (copy, *copies.values()):
                if one.id == outcome.id:
                    one.confirmed = record.confirmed
        return copy

    def _is_only_in_file(self, copy: Copy) -> bool:
        """False if it was also said in a chat, before or since."""
        record = self._record(copy)
        return record is not None and record.confirmed == copy.confirmed

    def _copy_of(self, key: str, copies: dict[str, Copy]) -> Copy:
        """An entry that has not been copied yet has only its author."""
        author = self._authors.get(key, self._scope)
        return copies.get(key) or Copy(owner=author.owner if author else None)

    def _places(self) -> set[tuple[str, str]]:
        return {(target, entry_key(entry)) for target in TARGETS for entry in self.entries(target)}

    def _record(self, copy: Copy) -> Record | None:
        return self._store.get(copy.owner, copy.id) if copy.owner and copy.id else None

    def _entries(self) -> dict[str, tuple[str, str]]:
        return {entry_key(entry): (target, entry) for target in TARGETS for entry in self.entries(target)}

    def _read(self) -> MirrorState:
        try:
            return MirrorState.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return MirrorState()
        except ValidationError:
            raise StoreError(f"{self._path} is damaged or of a newer format; delete it to mirror afresh") from None

    @contextmanager
    def _copies(self) -> Iterator[dict[str, Copy]]:
        with self._state() as state:
            yield state.copies

    @contextmanager
    def _state(self) -> Iterator[MirrorState]:
        with self.lock:
            state = self._read()
            before = state.model_dump_json()
            try:
                yield state
            finally:
                if (after := state.model_dump_json()) != before:
                    with replacing(self._path) as partial_file:
                        partial_file.write_text(after, "utf-8")
            for path in moved_folder(self._home).glob("*"):
                if path.name not in state.copies:
                    path.unlink()
