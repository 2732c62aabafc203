"""A few columns of all of an owner's memories, to choose from before any is read whole."""

from datetime import datetime

from memsys.core.clock import to_micros
from memsys.core.records import Owner, key_of
from memsys.engine.store.database import Database, Row
from memsys.engine.store.rows import content_from


class Outlines:
    def __init__(self, db: Database) -> None:
        self._db = db

    def newest_first(self, owner: Owner, at: datetime) -> list[Row]:
        """Without wordings. `standing` is as `Record.standing` gives it, and times and lists are as they are stored."""
        return self._select(
            owner,
            """id, project, valid_until, corrects, conflicts_with,
            CASE WHEN withdrawn_until IS NOT NULL THEN 'withdrawn'
            WHEN state = 'active' AND valid_until <= :at THEN 'expired' ELSE state END AS standing""",
            """(repeats IS NULL OR NOT EXISTS (SELECT 1 FROM memories m WHERE m.owner = :owner
            AND m.id = memories.repeats)) ORDER BY created DESC, sequence DESC""",
            at=to_micros(at),
        )

    def texts(self, owner: Owner) -> list[tuple[str, str | None, str]]:
        """Each record's id, the memory that it is a wording of, and its text."""
        rows = self._select(owner, f"id, repeats, {self._db.kept('memories.content')} AS said", "TRUE")
        return [(row["id"], row["repeats"], content_from(row["said"])["text"]) for row in rows]

    def has_any(self, owner: Owner) -> bool:
        return bool(self._select(owner, "id", "TRUE LIMIT 1"))

    def ids_starting(self, owner: Owner, start: str) -> list[str]:
        rows = self._select(owner, "id", "substr(id, 1, :length) = :start", length=len(start), start=start)
        return [row["id"] for row in rows]

    def _select(self, owner: Owner, columns: str, condition: str, **values: object) -> list[Row]:
        sql = f"SELECT {columns} FROM memories WHERE owner = :owner AND {condition}"
        with self._db.transaction("read", key_of(owner)):
            return self._db.execute(sql, owner=key_of(owner), **values)
