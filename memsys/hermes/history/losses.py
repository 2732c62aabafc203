"""Find out what the store has lost, whoever erased or corrected it, so that the files and the history lose it too."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from memsys.core.clock import from_micros
from memsys.core.records import Owner, Record, Scope, key_of
from memsys.engine import Store
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.traces import Trace
from memsys.hermes.scopes import owner_scope
from memsys.hermes.statements import unsaid


@dataclass
class Loss:
    scope: Scope
    traces: list[Trace] = field(default_factory=list)
    erasures: dict[str | None, datetime] = field(default_factory=dict)
    """When each session was erased; None stands for the whole user."""
    withdrawals: list[tuple[Record, Trace]] = field(default_factory=list)
    """They leave the files now, and the history when they are erased."""
    lapsed: list[Trace] = field(default_factory=list)
    """Of withdrawn memories that are now erased. What the files say of them by now was written since."""


class _Stamp(NamedTuple):
    """Changes with all that could be a loss."""

    generation: int
    revision: int
    erasures: object


class LossTracker:
    """Keeps a trace of every memory and wording, since by the time that one is missed, its text is gone."""

    def __init__(self, store: Store, progress: Progress, local: Scope) -> None:
        self._store, self._progress, self._local = store, progress, local
        self._seen: dict[Owner, _Stamp] = {}
        self._salts: dict[Owner, str] = {}
        """Of the file that has their traces. One that was deleted has another, and must be filled again."""

    def is_behind(self, owner: Owner | None = None) -> bool:
        return any(self._stamp(one) != self._seen.get(one) for one in ([owner] if owner else self._owners()))

    def note(self, owner: Owner) -> None:
        """Take the traces of an owner's new memories now, and not at the next look for losses."""
        if not self._trace_gains(owner, self._stamp(owner)):
            self._traces(owner, self._store.records(owner))

    def unwatch(self, record: Record) -> None:
        """Its erasure is then no loss."""
        self._seen.pop(record.scope.owner, None)
        self._progress.watch(record.scope.owner, {}, [record.id])

    @contextmanager
    def losses(self) -> Iterator[list[Loss]]:
        """They are given again, after a crash too, until the block has ended without an error."""
        stamps = {owner: stamp for owner in self._owners() if (stamp := self._stamp(owner)) != self._seen.get(owner)}
        compared = {
            owner: self._compare(owner) for owner, stamp in stamps.items() if not self._trace_gains(owner, stamp)
        }
        yield [loss for loss, _, _ in compared.values() if loss != Loss(loss.scope)]
        for owner, (_, handled, gone) in compared.items():
            self._progress.watch(owner, dict.fromkeys(handled, ""), gone)
        self._seen |= stamps

    def _owners(self) -> set[Owner]:
        stored = {owner for owner in self._store.owners() if owner[0] == self._local.org}
        return {self._local.owner, *stored, *self._progress.owners()}

    def _stamp(self, owner: Owner) -> _Stamp:
        """Erasing a scope that has no memories leaves a tombstone and nothing else."""
        erased = self._store.tombstones.of_scopes(key_of(owner))
        return _Stamp(*self._store.head(owner), erased and (erased, self._progress.sessions(owner)))

    def _trace_gains(self, owner: Owner, stamp: _Stamp) -> bool:
        """If nothing can have been lost or restored since the last look, trace what is new, and read no more."""
        store, seen = self._store, self._seen.get(owner)
        if not seen or seen._replace(revision=stamp.revision) != stamp or stamp.revision < seen.revision:
            return False
        with store.reading(owner):
            removed, revised = store.tombstones.since(key_of(owner), seen.revision), store.revised(owner, seen.revision)
            ids, repeated = [one.id for one in revised], [one.repeats for one in revised if one.repeats]
            linked = [*revised, *store.replaced_by(owner, ids), *store.with_wordings(owner, repeated)]
        if removed or any(one.withdrawn_until or one.state == "corrected" for one in linked):
            return False
        salt, marks = self._progress.salt(), [f"{mark} {id}" for id in ids for mark in ("withdrawn", "corrected")]
        if salt != self._salts.get(owner) or self._progress.watched_among(owner, marks):
            return False
        self._watch_new(owner, revised, self._progress.watched_among(owner, ids), salt)
        return True

    def _traces(self, owner: Owner, records: Iterable[Record]) -> dict[str, str]:
        salt, watched = self._progress.salt(), self._progress.watched(owner)
        watched |= self._watch_new(owner, records, watched, salt)
        self._salts[owner] = salt
        return watched

    def _watch_new(self, owner: Owner, records: Iterable[Record], watched: Container[str], salt: str) -> dict[str, str]:
        fresh = {one.id: Trace.of(one.text, salt).model_dump_json() for one in records if one.id not in watched}
        self._progress.watch(owner, fresh)
        return fresh

    def _compare(self, owner: Owner) -> tuple[Loss, set[str], set[str]]:
        """What is lost, the keys that say it has been dealt with, and the keys that are then of no more use."""
        with self._store.reading(owner):
            records = {record.id: record for record in self._store.records(owner)}
            tombstones = self._store.tombstones.stored(key_of(owner))
        salt, watched = self._progress.salt(), self._traces(owner, records.values())
        loss, handled = Loss(owner_scope(owner)), set()

        erased = {one.id: one.at for one in tombstones if one.reason == "scope"}
        for session in (None, *self._progress.sessions(owner)) if erased else ():
            if at := erased.get(key_of((None, session))):
                handled.add(key := f"erased {key_of((session,))} {at}")
                if key not in watched:
                    loss.erasures[session] = from_micros(at)

        forgotten = [one.id for one in tombstones if one.reason in ("forget", "erase") and watched.get(one.id)]
        for id in forgotten:
            (loss.lapsed if f"withdrawn {id}" in watched else loss.traces).append(
                Trace.model_validate_json(watched[id])
            )
        if loss.traces and loss.erasures:  # what was also said in another session is kept
            remaining = [Trace.model_validate_json(watched[id]).sentences for id in records]
            loss.traces = [trace for trace in loss.traces if trace.sentences not in remaining]

        for record in records.values():
            if record.withdrawn_until:
                handled.add(key := f"withdrawn {record.id}")
                if key not in watched:
                    loss.withdrawals.append((record, Trace.model_validate_json(watched[record.id])))
            if correction := _correction(record, records):
                handled.add(key := f"corrected {record.id}")
                if key not in watched and (wrong := unsaid(record.text, [correction])):
                    loss.traces.append(Trace.of(wrong, salt, unsaid(correction, [record.text])))
        return loss, handled - watched.keys(), watched.keys() - handled - records.keys()


def _correction(record: Record, records: dict[str, Record]) -> str:
    """The latest text, if this memory, or the one that it is a wording of, was corrected."""
    first = latest = records.get(record.repeats or "", record)
    for _ in records:  # an import may bring a loop
        if latest.state != "corrected" or latest.replaced_by not in records:
            break
        latest = records[latest.replaced_by]
    return "" if latest is first else latest.text
