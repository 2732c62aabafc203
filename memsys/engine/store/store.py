"""The record of truth, on either database."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from memsys.core.clock import NEVER, now, to_micros
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.locations import Location, is_url
from memsys.core.records import Owner, Record, Scope, Vectors, key_of
from memsys.engine.config import Config, PurgeConfig
from memsys.engine.store.analyses import analyse
from memsys.engine.store.database import Database
from memsys.engine.store.embedders import Embedders
from memsys.engine.store.flags import StoredFlags
from memsys.engine.store.journal import Event, Journal
from memsys.engine.store.outlines import Outlines
from memsys.engine.store.questions import Questions
from memsys.engine.store.rows import COLUMNS, Cells, columns_of, content_of, record_maker, share_strings
from memsys.engine.store.sqlite import Sqlite
from memsys.engine.store.tombstones import Reason, Tombstone, Tombstones
from memsys.engine.store.vectors import StoredVectors, WindowReader, Windows
from memsys.models.spec import ModelSpec

Head = tuple[int, int]
"""The store's generation and an owner's revision."""

_REASONS: dict[str, Reason] = {"erase_owner": "erase", "sweep": "sweep"}


@dataclass
class Changes:
    """What happened to one owner's memories, or is about to."""

    added: list[tuple[Record, Vectors]] = field(default_factory=list)
    updated: list[Record] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    analyses: dict[str, bytes] = field(default_factory=dict, compare=False)
    """By id, those of added memories that were made ahead, so that the store is not locked meanwhile."""


class Stored(NamedTuple):
    """Memories in bulk, in order of arrival, with all that an index needs."""

    cells: Cells
    analyses: list[bytes | None]
    windows: Windows


class Store:
    def __init__(self, db: Database, ledger: Path | None = None) -> None:
        self.db, self.outlines = db, Outlines(db)
        self.embedders, self.vectors = Embedders(db), StoredVectors(db)
        self.tombstones, self.journal = Tombstones(db, ledger), Journal(db)
        self.flags, self.questions = StoredFlags(db, self.tombstones), Questions(db)
        self._columns = ", ".join(db.kept("memories.content") if name == "content" else name for name in COLUMNS)

    @classmethod
    def open(cls, location: Location, config: Config | None = None) -> Self:
        """A file's ledger lies beside it, unless a config has named one."""
        store = cls(connect(location))
        if store.db.is_frozen:
            return store
        try:
            settings = store._keep_settings(config) if config else store.settings()
            ledger = settings.get("ledger") or (store.db.file and f"{store.db.file}.ledger")
            store.tombstones.ledger = Path(ledger) if ledger else None
            with suppress(StoreError):  # no reason to refuse a recall; the next erasure raises it
                store.tombstones.refill_ledger()
        except BaseException:
            store.db.close()
            raise
        return store

    @property
    def name(self) -> str:
        """Safe to print: it holds no password."""
        return self.db.name

    @property
    def file(self) -> Path | None:
        return self.db.file

    def close(self) -> None:
        self.journal.save_scores()
        self.db.close()

    def settings(self) -> dict[str, Any]:
        """The `ledger` and `purge` that a config last set, so that a process without that config obeys them too."""
        kept: dict[str, Any] = json.loads(self.db.execute("SELECT settings FROM store")[0]["settings"])
        if kept.pop("address", None) != self.db.address:
            kept.pop("ledger", None)  # what is forgotten in a copy of a store must not reach the original's ledger
        return kept

    def save_settings(self, settings: dict[str, Any]) -> None:
        kept = json.dumps(settings | {"address": self.db.address})
        with self.db.transaction("write"):
            self.db.execute("UPDATE store SET settings = :kept", kept=kept)

    def purge_settings(self) -> PurgeConfig:
        return PurgeConfig.model_validate(self.settings().get("purge", {}))

    def _keep_settings(self, config: Config) -> dict[str, Any]:
        named: dict[str, Any] = {"ledger": str(Path(config.ledger).expanduser().resolve())} if config.ledger else {}
        if config.purge != PurgeConfig():
            named["purge"] = config.purge.model_dump()
        if (settings := self.settings()) != settings | named:
            self.save_settings(settings | named)
        return settings | named

    def reading(self, owner: Owner) -> AbstractContextManager[None]:
        return self.db.transaction("read", key_of(owner))

    @contextmanager
    def writing(self, owner: Owner, action: str, embedder: ModelSpec | None = None) -> Iterator[Changes]:
        """Yield changes to fill in, and commit them. No other writer of this owner runs in between."""
        changes = Changes()
        with self.db.transaction("write", key_of(owner)):
            if action == "withdraw":
                self.questions.drop(owner)  # as an erasure does: the assistant may have quoted it
            yield changes
            if changes != Changes():
                self._apply(owner, changes, action, embedder)

    def clear(self) -> None:
        """Delete every memory and embedder. Tombstones and the audit log stay."""
        self.db.execute("DELETE FROM owners")
        self.db.execute("DELETE FROM embedders")

    def events(self, owner: Owner) -> list[Event]:
        return self.journal.events(key_of(owner))

    def write_ledger(self, path: Path) -> None:
        """Bring a ledger other than the store's own up to date."""
        other = Tombstones(self.db, path)
        other.append_to_ledger(other.not_in_ledger())

    def generation(self) -> int:
        return int(self.db.execute("SELECT generation FROM store")[0]["generation"])

    def start_generation(self) -> None:
        self.db.execute("UPDATE store SET generation = generation + 1")

    def head(self, owner: Owner) -> Head:
        sql = "SELECT generation, revision FROM store LEFT JOIN owners ON key = :owner"
        row = self.db.execute(sql, owner=key_of(owner))[0]
        return row["generation"], row["revision"] or 0

    def owners(self, ending_by: datetime | None = None) -> list[Owner]:
        """Those with memories; or only those that may have one which has ended by then."""
        sql = "SELECT org, name FROM owners WHERE name IS NOT NULL AND first_end <= :at ORDER BY key"
        return [(row["org"], row["name"]) for row in self.db.execute(sql, at=to_micros(ending_by))]

    def owner_keys(self) -> list[str]:
        """Of all who ever wrote."""
        return [row["key"] for row in self.db.execute("SELECT key FROM owners")]

    def records(self, owner: Owner) -> list[Record]:
        """In order of arrival."""
        return self._select(owner, "TRUE ORDER BY sequence")

    def changed(self, owner: Owner, since: int, embedder: ModelSpec) -> Stored:
        """The memories that changed after a revision, with one model's vectors."""
        db, is_changed = self.db, "memories.owner = :owner AND revision > :since"
        sql = f"""SELECT {self._columns}, {db.kept("analysis")}, {db.kept_vectors("vectors.content")},
            (SELECT count(*) FROM memories WHERE {is_changed})
            FROM memories LEFT JOIN vectors ON memory = sequence
            AND embedder = (SELECT id FROM embedders WHERE name = :name AND embedders.revision = :revision)
            WHERE {db.in_order(is_changed)}"""
        model = {"name": embedder.name, "revision": embedder.revision}
        parts, analyses = [np.empty((0, len(COLUMNS)), object)], list[bytes | None]()
        with self.reading(owner):
            reader = WindowReader(db, self.embedders.dimension(embedder) or 1)
            for batch in db.batches(sql, owner=key_of(owner), since=since, **model):
                table = np.fromiter(chain.from_iterable(batch), object).reshape(len(batch), -1)
                cells, (analysis, vectors, total) = table[:, : len(COLUMNS)].copy(), table[:, len(COLUMNS) :].T
                share_strings(cells)
                parts.append(cells)
                analyses += analysis.tolist()
                reader.expect(total[0])
                reader.add(vectors.tolist())
        return Stored(np.concatenate(parts), analyses, reader.windows())

    def analyses(self, owner: Owner) -> dict[str, bytes]:
        """By id, as they are stored."""
        sql = f"SELECT id, {self.db.kept('analysis')} AS body FROM memories WHERE owner = :owner"
        with self.reading(owner):
            return {row["id"]: row["body"] for row in self.db.execute(sql, owner=key_of(owner)) if row["body"]}

    def save_analyses(self, owner: Owner, analyses: Mapping[str, bytes]) -> None:
        """Passes over the memories that were forgotten while these were being made."""
        key = key_of(owner)
        with self.db.transaction("write", key):
            live = (row["id"] for row in self.db.execute("SELECT id FROM memories WHERE owner = :owner", owner=key))
            self.db.execute_many(
                "UPDATE memories SET analysis = :analysis WHERE owner = :owner AND id = :id",
                [{"owner": key, "id": id, "analysis": self.db.keep(analyses[id])} for id in live if id in analyses],
            )

    def get(self, owner: Owner, id: str | None) -> Record | None:
        return next(iter(self._select(owner, "id = :id", id=id)), None) if id else None

    def derived_from(self, owner: Owner, id: str) -> list[Record]:
        return self._select(owner, "derived_from = :id", id=id)

    def wordings(self, owner: Owner, id: str) -> list[Record]:
        return self._select(owner, "repeats = :id", id=id)

    def overriding(self, owner: Owner) -> list[Record]:
        return self._select(owner, "overrides != ''")

    def with_wordings(self, owner: Owner, ids: Iterable[str]) -> list[Record]:
        """Those with these ids, and their wordings, in order of arrival."""
        ids, sql = list(ids), f"SELECT id FROM memories WHERE owner = :owner AND repeats {self.db.among_ids}"
        with self.reading(owner):
            # In one query, SQLite would go through all of the owner's rows.
            ids += [row["id"] for row in self.db.execute(sql, owner=key_of(owner), ids=json.dumps(ids))]
            return self._select(owner, f"id {self.db.among_ids} ORDER BY sequence", ids=json.dumps(ids))

    def replaced_by(self, owner: Owner, ids: Iterable[str]) -> list[Record]:
        return self._select(owner, f"replaced_by {self.db.among_ids}", ids=json.dumps(list(ids)))

    def withdrawn(self, owner: Owner) -> list[Record]:
        return self._select(owner, "withdrawn_until IS NOT NULL")

    def revised(self, owner: Owner, since: int) -> list[Record]:
        return self._select(owner, "revision > :since", since=since)

    def turns(self, owner: Owner, session: str | None) -> list[Record]:
        same = "session IS NULL" if session is None else "session = :session"
        return self._select(owner, f"type = 'turn' AND {same}", session=session)

    def ended(self, owner: Owner, at: datetime) -> list[Record]:
        return self._select(
            owner, "(valid_until <= :at AND repeats IS NULL OR withdrawn_until <= :at)", at=to_micros(at)
        )

    def latest_claims(self, scope: Scope, count: int) -> list[Record]:
        """Of a session, oldest first."""
        condition = "session = :session AND type != 'turn' ORDER BY sequence DESC LIMIT :count"
        return self._select(scope.owner, condition, session=scope.session, count=count)[::-1]

    def insert(self, owner: Owner, records: Iterable[Record], analyses: Mapping[str, bytes] | None = None) -> None:
        """Add records as they are, with no vectors and no entry in the audit log."""
        self._write(owner, list(records), [], analyses or {})

    def note_first_end(self, owner: Owner) -> None:
        self.db.execute(
            """UPDATE owners SET first_end = coalesce((SELECT min(valid_until) FROM (
            SELECT valid_until FROM memories WHERE owner = :owner AND repeats IS NULL
            UNION ALL SELECT withdrawn_until FROM memories WHERE owner = :owner
            UNION ALL SELECT valid_until FROM questions WHERE owner = :owner) AS ends), :never) WHERE key = :owner""",
            owner=key_of(owner),
            never=NEVER,
        )

    def _select(self, owner: Owner, condition: str, **values: object) -> list[Record]:
        sql, record = f"SELECT {self._columns} FROM memories WHERE owner = :owner AND {condition}", record_maker(owner)
        with self.reading(owner):
            rows = [row for batch in self.db.batches(sql, owner=key_of(owner), **values) for row in batch]
        return list(map(record, rows))

    def _apply(self, owner: Owner, changes: Changes, action: str, spec: ModelSpec | None) -> None:
        key, moment = key_of(owner), now()
        added = [record for record, _ in changes.added]
        analyses = {record.id: changes.analyses.get(record.id) or analyse(record) for record in added}
        revision = self._write(owner, added, changes.updated, analyses)
        if added and spec:
            embedder = self.embedders.for_writing(spec, changes.added[0][1].shape[1])
            if embedder.state != "retired":
                self.vectors.write(key, embedder, {record.id: vectors for record, vectors in changes.added})
        if changes.removed:
            self._remove(key, changes.removed)
            reason = _REASONS.get(action, "forget")
            self.tombstones.add([Tombstone(key, id, reason, to_micros(moment)) for id in changes.removed], revision)
            self.drop_name_if_empty(key)
        effects = {
            "added": [record.id for record in added],
            "updated": [record.id for record in changes.updated],
            "removed": changes.removed,
        }
        self.journal.add([Event(key, moment, action, effect, id) for effect, ids in effects.items() for id in ids])

    def _write(self, owner: Owner, added: list[Record], updated: list[Record], analyses: Mapping[str, bytes]) -> int:
        revision: int = self.db.execute(
            """INSERT INTO owners VALUES (:key, :org, :name, 1, :end) ON CONFLICT (key)
            DO UPDATE SET org = :org, name = :name, revision = owners.revision + 1,
            first_end = CASE WHEN owners.first_end < :end THEN owners.first_end ELSE :end END RETURNING revision""",
            key=key_of(owner),
            org=owner[0],
            name=owner[1],
            end=min(
                (to_micros(end) for one in (*added, *updated) for end in (one.valid_until, one.withdrawn_until)),
                default=NEVER,
            ),
        )[0]["revision"]
        stamp = {"owner": key_of(owner), "revision": revision}
        if rows := [columns_of(record) | stamp | self._kept(record, analyses.get(record.id)) for record in added]:
            self.db.execute_many(f"INSERT INTO memories ({', '.join(rows[0])}) VALUES (:{', :'.join(rows[0])})", rows)
        if rows := [columns_of(record) | stamp for record in updated]:
            settings = ", ".join(f"{name} = :{name}" for name in rows[0])
            self.db.execute_many(f"UPDATE memories SET {settings} WHERE owner = :owner AND id = :id", rows)
        return revision

    def _kept(self, record: Record, analysis: bytes | None) -> dict[str, object]:
        return {"content": self.db.keep(content_of(record)), "analysis": self.db.keep(analysis) if analysis else None}

    def _remove(self, key: str, ids: list[str]) -> None:
        rows = [{"owner": key, "id": id} for id in ids]
        self.db.execute_many("DELETE FROM memories WHERE owner = :owner AND id = :id", rows)

    def drop_name_if_empty(self, key: str) -> None:
        self.db.execute(
            """UPDATE owners SET org = NULL, name = NULL WHERE key = :owner
            AND NOT EXISTS (SELECT 1 FROM memories WHERE owner = :owner)
            AND NOT EXISTS (SELECT 1 FROM questions WHERE owner = :owner)""",
            owner=key,
        )


def connect(location: Location) -> Database:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise InvalidInputError("a store is the path of a SQLite file, or a postgresql:// URL")
    if not is_url(location):
        return Sqlite(location)
    if not os.fspath(location).startswith(("postgresql://", "postgres://")):
        raise StoreError("a store's URL must start with postgresql://")
    from memsys.engine.store.postgres import Postgres

    return Postgres(os.fspath(location))
