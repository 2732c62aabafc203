"""Mistakes that people report. The database deletes one with its memory or its project."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from memsys.core.clock import now, to_micros
from memsys.core.errors import NotFoundError
from memsys.core.records import Owner, key_of
from memsys.engine.store.database import Database
from memsys.engine.store.tombstones import Tombstone, Tombstones


@dataclass(frozen=True, slots=True)
class FlagRow:
    id: str
    memory: str
    other: str | None
    part: str
    """The key of its project, as a tombstone has it."""
    content: str


class StoredFlags:
    def __init__(self, db: Database, tombstones: Tombstones) -> None:
        self._db, self._tombstones = db, tombstones

    def of(self, owner: Owner) -> list[FlagRow]:
        sql = "SELECT id, memory, other, part, content FROM flags WHERE owner = :owner"
        with self._db.transaction("read", key_of(owner)):
            return [FlagRow(**row) for row in self._db.execute(sql, owner=key_of(owner))]

    def add(self, owner: Owner, id: str, memory: str, other: str | None, project: str | None, content: str) -> None:
        self.insert(owner, [FlagRow(id, memory, other, key_of((project, None)), content)])

    def insert(self, owner: Owner, rows: Iterable[FlagRow]) -> None:
        self._db.execute_many(
            """INSERT INTO flags (owner, id, memory, other, part, content)
            VALUES (:owner, :id, :memory, :other, :part, :content)""",
            [asdict(row) | {"owner": key_of(owner)} for row in rows],
        )

    def remove(self, owner: Owner, id: str) -> None:
        """Its tombstone deletes it, and keeps a restore from bringing it back."""
        with self._db.transaction("write", key_of(owner)):
            if id not in (flag.id for flag in self.of(owner)):
                raise NotFoundError("no such flag")
            self._tombstones.add([Tombstone(key_of(owner), id, "forget", to_micros(now()))])
        self._tombstones.scrub()
