"""The assistant's open question in each session, so that any process can understand the answer."""

from datetime import datetime

from memsys.core.clock import to_micros
from memsys.core.records import Owner, Scope, key_of
from memsys.engine.store.database import Database


class Questions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, scope: Scope, at: datetime) -> str | None:
        sql = "SELECT content FROM questions WHERE owner = :owner AND session = :session AND valid_until > :at"
        with self._db.transaction("read", key_of(scope.owner)):
            rows = self._db.execute(sql, **_key(scope), at=to_micros(at))
        return rows[0]["content"] if rows else None

    def replace(self, scope: Scope, question: str | None, until: datetime) -> None:
        key, end = _key(scope), to_micros(until)
        with self._db.transaction("write", key["owner"]):
            self._db.execute("DELETE FROM questions WHERE owner = :owner AND session = :session", **key)
            if question:
                self._db.execute(
                    """INSERT INTO questions (owner, session, valid_until, content)
                    VALUES (:owner, :session, :end, :text)""",
                    **key,
                    end=end,
                    text=question,
                )
                # So that a sweep comes to this owner.
                self._db.execute(
                    """INSERT INTO owners VALUES (:owner, :org, :name, 0, :end) ON CONFLICT (key)
                    DO UPDATE SET org = :org, name = :name,
                    first_end = CASE WHEN owners.first_end < :end THEN owners.first_end ELSE :end END""",
                    owner=key["owner"],
                    org=scope.org,
                    name=scope.user,
                    end=end,
                )

    def drop(self, owner: Owner, ended_by: datetime | None = None) -> None:
        sql = "DELETE FROM questions WHERE owner = :owner AND valid_until <= :at"
        self._db.execute(sql, owner=key_of(owner), at=to_micros(ended_by))


def _key(scope: Scope) -> dict[str, str]:
    return {"owner": key_of(scope.owner), "session": key_of((scope.project, scope.session))}
