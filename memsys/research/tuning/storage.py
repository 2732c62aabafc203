"""Open an Optuna study: in a file of the output folder, or in PostgreSQL for workers that share it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import psycopg
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from psycopg.sql import SQL, Identifier
from sqlalchemy.exc import SQLAlchemyError

from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.locations import split_schema
from memsys.harness.cases.model import digest
from memsys.research.tuning.choice import OBJECTIVES

_SHARED_STUDY = "memsys"


@dataclass(frozen=True)
class StudyStorage:
    """A schema holds one study. In a folder, other conditions begin another study beside the earlier ones."""

    backend: BaseStorage
    schema: str | None = None
    lock: Callable[[], AbstractContextManager[object]] = nullcontext

    def check(self, conditions: Mapping[str, object]) -> None:
        """Refuses conditions that differ from those of the shared study."""
        studies = {study.study_name: study.user_attrs for study in self.backend.get_all_studies()}
        if terms := studies.get(_SHARED_STUDY, {}).get("terms"):
            changed = [name for name, value in digests(conditions).items() if terms["conditions"].get(name) != value]
            if changed:
                raise InvalidInputError(
                    f"the study in the schema {self.schema} differs in: {', '.join(changed)}. "
                    "Run the command that began it, or add schema=NAME to the URL's options for a new study"
                )

    def join(self, conditions: Mapping[str, object], ranges: Mapping[str, Any]) -> tuple[optuna.Study, int]:
        """The study, and how many workers joined it before. The first worker's conditions and ranges are its terms."""
        name = _SHARED_STUDY if self.schema else f"memsys-{digest(json.dumps(digests(conditions)))}"
        directions = [optuna.study.StudyDirection.MAXIMIZE] * len(OBJECTIVES)
        with self.lock():
            self.check(conditions)
            study = optuna.create_study(
                storage=self.backend, study_name=name, directions=directions, load_if_exists=True
            )
            if "terms" not in study.user_attrs:
                study.set_user_attr("terms", {"conditions": digests(conditions), "ranges": dict(ranges)})
            earlier = study.user_attrs.get("workers", 0)
            if self.schema:
                study.set_user_attr("workers", earlier + 1)
        return study, earlier


@contextmanager
def open_storage(url: str | None, folder: Path) -> Iterator[StudyStorage]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if url is not None and not url.startswith(("postgresql://", "postgres://")):
        raise InvalidInputError("--storage takes a postgresql:// URL")
    try:
        if url is None:
            with alone_in(folder):
                yield StudyStorage(JournalStorage(JournalFileBackend(str(folder / "study.log"))))
        else:
            yield from _in_postgresql(*split_schema(url, "memsys_tuning"))
    except (psycopg.Error, SQLAlchemyError, StorageInternalError) as error:
        # The message is left out: it may quote the URL, with its password.
        raise StoreError(f"cannot use the study's database ({type(error).__name__}); check --storage") from None


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    try:
        held = FileLock(folder / ".study.lock").acquire(timeout=0)
    except Timeout:
        raise InvalidInputError(f"another study is running in {folder}; see --workers and --storage") from None
    with held:
        yield


def _in_postgresql(url: str, schema: str) -> Iterator[StudyStorage]:
    def connect() -> psycopg.Connection[Any]:
        database = psycopg.connect(url, connect_timeout=10)
        database.execute(SQL("SET search_path = {}").format(Identifier(schema)))
        database.commit()
        return database

    def lock() -> psycopg.Connection[Any]:
        """Held until the connection closes. Workers that start together would race to create the tables and study."""
        database = connect()
        database.autocommit = True
        return database.execute("SELECT pg_advisory_lock(hashtext(%s))", [f"memsys tune {schema}"]).connection

    with lock() as database:
        if database.execute("SELECT current_schema()").fetchone() == (None,):
            database.execute(SQL("CREATE SCHEMA {}").format(Identifier(schema)))
        # With our own connections, neither Optuna nor SQLAlchemy ever sees the password.
        backend = RDBStorage("postgresql+psycopg://", {"creator": connect, "pool_pre_ping": True})
    try:
        yield StudyStorage(backend, schema, lock)
    finally:
        backend.remove_session()
        backend.engine.dispose()


def digests(conditions: Mapping[str, object]) -> dict[str, str]:
    return {name: digest(json.dumps(value, sort_keys=True)) for name, value in conditions.items()}
