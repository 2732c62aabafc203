"""Each memory's vectors, by embedding model. Call these inside a transaction of the owner."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from memsys.core.arrays import GrowingArray
from memsys.core.records import Mask, Rows, Vectors
from memsys.engine.store.database import Database
from memsys.engine.store.embedders import Embedder

_MEMORY = "(SELECT sequence FROM memories WHERE owner = :owner AND id = :id)"
_ORPHANS = """FROM vectors WHERE owner = :owner AND NOT (
    EXISTS (SELECT 1 FROM memories WHERE sequence = memory AND memories.owner = :owner)
    AND embedder IN (SELECT id FROM embedders WHERE state != 'retired'))"""


class Windows(NamedTuple):
    """The vectors of several memories."""

    matrix: Vectors
    """The windows of one memory after another. Any further rows are room for more."""
    counts: Rows
    """How many each has: 0 if its vectors are missing or damaged."""

    @classmethod
    def joined(cls, vectors: list[Vectors]) -> Self:
        return cls(np.concatenate(vectors), np.array(list(map(len, vectors)), np.intp))

    def split(self) -> list[Vectors]:
        return np.split(self.matrix, self.counts.cumsum())[:-1]

    def where(self, is_wanted: Mask) -> Vectors:
        """The windows of some of the memories."""
        return self.matrix if is_wanted.all() else self.matrix[np.flatnonzero(is_wanted.repeat(self.counts))]


class WindowReader:
    """Gathers stored vectors in one matrix as they arrive, so that they are never all in memory twice."""

    def __init__(self, db: Database, dimension: int) -> None:
        self._type, self._dimension = db.window_type(dimension), dimension
        self._matrix, self._counts = GrowingArray(np.float32), GrowingArray(np.intp)

    def expect(self, memories: int) -> None:
        """Before the first are added, make room for so many, and for the next writes."""
        if not len(self._counts):
            self._matrix.extend(np.empty((memories + memories // 8, self._dimension), np.float32), 0)

    def add(self, stored: Iterable[bytes | None]) -> None:
        """Only whole windows of unit length are sound."""
        size = self._type.itemsize
        whole = [one if isinstance(one, bytes) and not len(one) % size else b"" for one in stored]
        matrix = np.asarray(np.frombuffer(bytearray().join(whole), self._type)["numbers"], np.float32)
        counts = np.array(list(map(len, whole)), np.intp) // size
        with np.errstate(all="ignore"):
            is_unit = abs(np.vecdot(matrix, matrix) - 1) < 1e-3
        is_sound = np.ones(len(counts), np.bool_)
        is_sound[np.arange(len(counts)).repeat(counts)[~is_unit]] = False
        self._matrix.extend(Windows(matrix, counts).where(is_sound))
        self._counts.extend(np.where(is_sound, counts, 0))

    def windows(self) -> Windows:
        return Windows(self._matrix.with_room, self._counts.values)


class StoredVectors:
    def __init__(self, db: Database) -> None:
        self._db = db

    def read(self, owner: str, embedder: Embedder) -> dict[str, Vectors]:
        """By id. Damaged vectors are left out."""
        sql = f"""SELECT id, {self._db.kept_vectors("vectors.content")} FROM memories
            JOIN vectors ON memory = sequence AND embedder = :embedder WHERE memories.owner = :owner"""
        ids, reader = list[str](), WindowReader(self._db, embedder.dimension)
        for batch in self._db.batches(sql, owner=owner, embedder=embedder.id):
            ids += [id for id, _ in batch]
            reader.add(stored for _, stored in batch)
        return {id: windows for id, windows in zip(ids, reader.windows().split(), strict=True) if len(windows)}

    def write(self, owner: str, embedder: Embedder, vectors: Mapping[str, Vectors]) -> None:
        """For memories that exist and have none from this model."""
        self._db.execute_many(
            f"INSERT INTO vectors VALUES ({_MEMORY}, :embedder, :owner, :content)",
            [
                {"owner": owner, "id": id, "embedder": embedder.id, "content": self._db.keep_vectors(windows)}
                for id, windows in vectors.items()
            ],
        )

    def replace(self, owner: str, embedder: Embedder, vectors: Mapping[str, Vectors]) -> None:
        """Passes over the memories that were forgotten while their vectors were being made."""
        exists = f"SELECT 1 WHERE {_MEMORY} IS NOT NULL"
        live = {id: windows for id, windows in vectors.items() if self._db.execute(exists, owner=owner, id=id)}
        self._db.execute_many(
            f"DELETE FROM vectors WHERE memory = {_MEMORY} AND embedder = :embedder",
            [{"owner": owner, "id": id, "embedder": embedder.id} for id in live],
        )
        self.write(owner, embedder, live)

    def lacking(self, owner: str, embedder: Embedder) -> list[str]:
        sql = """SELECT id FROM memories WHERE owner = :owner
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE memory = sequence AND embedder = :embedder) ORDER BY sequence"""
        return [row["id"] for row in self._db.execute(sql, owner=owner, embedder=embedder.id)]

    def count_orphans(self, owner: str) -> int:
        """Vectors whose memory is gone, or whose model is retired."""
        return int(self._db.execute(f"SELECT count(*) AS n {_ORPHANS}", owner=owner)[0]["n"])

    def drop_orphans(self, owner: str) -> None:
        self._db.execute(f"DELETE {_ORPHANS}", owner=owner)
