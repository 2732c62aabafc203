"""Each memory's vectors, by embedding model. Call these inside a transaction of the owner."""

from collections.abc import Mapping

import numpy as np

from memsys.core.records import Vectors
from memsys.engine.store.database import Database
from memsys.engine.store.embedders import Embedder

_MEMORY = "(SELECT sequence FROM memories WHERE owner = :owner AND id = :id)"
_ORPHANS = """FROM vectors WHERE owner = :owner AND NOT (
    EXISTS (SELECT 1 FROM memories WHERE sequence = memory AND memories.owner = :owner)
    AND embedder IN (SELECT id FROM embedders WHERE state != 'retired'))"""


class StoredVectors:
    def __init__(self, db: Database) -> None:
        self._db = db

    def read(self, owner: str, embedder: Embedder, since: int = -1) -> dict[str, Vectors]:
        """By id, for the memories that changed after a revision. Damaged vectors are left out."""
        rows = self._db.execute(
            f"""SELECT id, {self._db.content("vectors")} AS body FROM memories
            JOIN vectors ON memory = sequence AND embedder = :embedder
            WHERE memories.owner = :owner AND revision > :since""",
            owner=owner,
            embedder=embedder.id,
            since=since,
        )
        found = ((row["id"], self._db.numbers(row["body"])) for row in rows if row["body"] is not None)
        return {id: flat.reshape(-1, embedder.dimension) for id, flat in found if _is_sound(flat, embedder.dimension)}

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


def _is_sound(flat: Vectors, dimension: int) -> bool:
    """Whole windows, of unit length."""
    windows, rest = divmod(len(flat), dimension)
    with np.errstate(all="ignore"):
        return bool(windows and not rest and abs(flat @ flat - windows) < 1e-3 * windows)
