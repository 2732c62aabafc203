"""What happened in a store, with no text: the audit log, and a tally of recall's scores."""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from memsys.core.clock import MICROS_PER_DAY, from_micros, now, to_micros
from memsys.core.errors import StoreError
from memsys.engine.store.database import Database

_SCORES_PER_SAVE = 50


@dataclass(frozen=True, slots=True)
class Event:
    owner: str
    at: datetime
    action: str
    effect: str
    memory: str


class Journal:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._unsaved = Counter[tuple[int, int]]()

    def add(self, events: Sequence[Event]) -> None:
        self._db.execute_many(
            "INSERT INTO audit VALUES (:owner, :at, :action, :effect, :memory) ON CONFLICT DO NOTHING",
            [
                {"owner": e.owner, "at": to_micros(e.at), "action": e.action, "effect": e.effect, "memory": e.memory}
                for e in events
            ],
        )

    def events(self, owner: str) -> list[Event]:
        rows = self._db.execute("SELECT * FROM audit WHERE owner = :owner ORDER BY at, effect, memory", owner=owner)
        return [Event(**{**row, "at": from_micros(row["at"])}) for row in rows]

    def owners(self) -> list[str]:
        return [row["owner"] for row in self._db.execute("SELECT DISTINCT owner FROM audit")]

    def trim(self, before: datetime) -> None:
        if not self._db.execute("SELECT 1 FROM audit WHERE at < :at LIMIT 1", at=to_micros(before)):
            return
        with self._db.transaction("write"):
            self._db.execute("DELETE FROM audit WHERE at < :at", at=to_micros(before))
            self._db.execute("DELETE FROM scores WHERE day < :day", day=_day(before))

    def note_score(self, score: float) -> None:
        """Kept in memory, so that a recall never waits for the disk."""
        with self._lock:
            self._unsaved[_day(now()), min(int(score * 10), 9)] += 1

    def save_scores(self) -> None:
        """Only a batch is worth a write, and a lost tally is no reason to fail the call that saves it."""
        with self._lock:
            if self._unsaved.total() < _SCORES_PER_SAVE:
                return
            tally, self._unsaved = self._unsaved, Counter()
        with suppress(StoreError), self._db.transaction("write"):
            self._db.execute_many(
                """INSERT INTO scores VALUES (:day, :tenth, :count)
                ON CONFLICT (day, tenth) DO UPDATE SET count = scores.count + :count""",
                [{"day": day, "tenth": tenth, "count": count} for (day, tenth), count in tally.items()],
            )

    def clear_scores(self) -> None:
        self._db.execute("DELETE FROM scores")

    def scores(self, after: datetime, until: datetime) -> list[int]:
        """The count in each tenth, over these days."""
        sql = "SELECT tenth, count FROM scores WHERE day > :after AND day <= :until"
        rows = self._db.execute(sql, after=_day(after), until=_day(until))
        return [sum(row["count"] for row in rows if row["tenth"] == tenth) for tenth in range(10)]


def _day(moment: datetime) -> int:
    return to_micros(moment) // MICROS_PER_DAY
