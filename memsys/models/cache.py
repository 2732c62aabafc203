"""A cache of model outputs by content, which makes a second evaluation quick. It holds no text."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence

import numpy as np

from memsys.core.errors import StoreError
from memsys.core.records import Vectors
from memsys.models.download import EXPORT_FORMAT, cache_folder
from memsys.models.inference import Input

CACHE_FORMAT = 1


class OutputCache:
    def __init__(self, *, on_disk: bool) -> None:
        """Without the disk it serves one run, in which a query is asked more than once."""
        self.on_disk = on_disk
        path = cache_folder() / f"outputs-{CACHE_FORMAT}-{EXPORT_FORMAT}.db"
        if on_disk:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
        try:
            # An empty name gives a private temporary file.
            self._db = sqlite3.connect(path if on_disk else "", timeout=60)
            self._db.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, rows INTEGER, body BLOB);"""
            )
        except sqlite3.Error as error:
            raise StoreError(f"cannot open {path}: {error}. It is only a cache, and safe to delete") from None

    def fetch(
        self, model: str, inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]:
        keys = [hashlib.blake2b(json.dumps([model, one]).encode(), digest_size=16).digest() for one in inputs]
        found = {key: output for key in keys if (output := self._get(key)) is not None}
        if missing := {key: one for key, one in zip(keys, inputs, strict=True) if key not in found}:
            fresh = dict(zip(missing, compute(list(missing.values())), strict=True))
            with self._db:
                rows = [(key, len(output), output.astype("<f4").tobytes()) for key, output in fresh.items()]
                self._db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?, ?)", rows)
            found |= fresh
        return [found[key] for key in keys]

    def _get(self, key: bytes) -> Vectors | None:
        row = self._db.execute("SELECT rows, body FROM outputs WHERE key = ?", (key,)).fetchone()
        return np.frombuffer(row[1], "<f4").reshape(row[0], -1) if row else None
