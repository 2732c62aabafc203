"""A plain memory on SQLite's full-text search, which keeps account of its own time."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memsys import Scope

SPANS: list[tuple[float, float]] = []
"""The start and end of each call."""


@contextmanager
def _timed() -> Iterator[None]:
    start = time.perf_counter()
    yield
    SPANS.append((start, time.perf_counter()))


class FullText:
    @_timed()
    def __init__(self, folder: Path, shortest: int = 1) -> None:
        self._shortest = shortest
        self._db = sqlite3.connect(folder / "notes.db", isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = OFF")  # a slow disk would hide the harness' time
        self._db.execute("CREATE VIRTUAL TABLE notes USING fts5(words, text UNINDEXED, scope UNINDEXED)")

    @_timed()
    def remember(self, text: str, scope: Scope, **_: Any) -> str:
        row = " ".join(self._words(text)), text, repr(scope.owner)
        return str(self._db.execute("INSERT INTO notes VALUES (?, ?, ?)", row).lastrowid)

    @_timed()
    def recall(self, query: str, scope: Scope, *, k: int, **_: Any) -> list[dict[str, str]]:
        sql = "SELECT rowid, text FROM notes WHERE words MATCH ? AND scope = ? ORDER BY rank LIMIT ?"
        terms = " OR ".join(f'"{word}"' for word in self._words(query)) or '""'
        return [{"id": str(id), "text": text} for id, text in self._db.execute(sql, (terms, repr(scope.owner), k))]

    @_timed()
    def correct(self, id: str, text: str, scope: Scope, **_: Any) -> str:
        row = " ".join(self._words(text)), text, int(id)
        self._db.execute("UPDATE notes SET words = ?, text = ? WHERE rowid = ?", row)
        return id

    @_timed()
    def forget(self, id: str, scope: Scope) -> None:
        self._db.execute("DELETE FROM notes WHERE rowid = ?", (int(id),))

    @_timed()
    def close(self) -> None:
        self._db.close()

    def _words(self, text: str) -> list[str]:
        return re.findall(rf"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{{{self._shortest},}}", text)
