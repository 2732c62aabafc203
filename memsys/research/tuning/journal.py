"""Where a study's finished trials are kept: a file in the output folder, or PostgreSQL for workers that share them.

A trial is written once, when it is finished, so a killed worker leaves nothing half done.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import optuna
import psycopg
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from psycopg.sql import SQL, Identifier
from sqlalchemy.exc import SQLAlchemyError

from memsys.core.errors import InvalidInputError, StoreError
from memsys.harness.cases.model import digest
from memsys.research.tuning.choice import OBJECTIVES

_SCHEMA_OPTION = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_SCHEMA, _SHARED_STUDY = "memsys_tuning", "memsys"


class Journal:
    """A folder's studies. Other conditions begin another study beside the earlier ones."""

    name = ""
    worker = 0
    """How many workers joined before this one."""

    def __init__(self, storage: BaseStorage) -> None:
        self._storage = storage
        self._study_id = -1

    def check(self, conditions: Mapping[str, object]) -> None:
        """Refuse now what `join` would refuse after the stories have been recorded."""

    def join(self, conditions: Mapping[str, object], ranges: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the parameters' ranges as the first worker had them, since their last digits depend on the CPU."""
        self.name = f"memsys-{digest(json.dumps(_digests(conditions)))}"
        return self._open(self.name, conditions, ranges)

    def add(self, trial: FrozenTrial) -> None:
        self._storage.create_new_trial(self._study_id, trial)

    def since(self, first: int) -> Iterator[FrozenTrial]:
        for number in count(first):
            try:
                id = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
            except KeyError:
                return
            yield self._storage.get_trial(id)

    def _open(self, name: str, conditions: Mapping[str, object], ranges: Mapping[str, Any]) -> dict[str, Any]:
        directions = [StudyDirection.MAXIMIZE] * len(OBJECTIVES)
        study = optuna.create_study(storage=self._storage, study_name=name, directions=directions, load_if_exists=True)
        self._study_id = self._storage.get_study_id_from_name(name)
        if "terms" not in study.user_attrs:
            study.set_user_attr("terms", {"conditions": _digests(conditions), "ranges": dict(ranges)})
        return dict(study.user_attrs["terms"]["ranges"])


class _SharedJournal(Journal):
    """One study in one schema."""

    def __init__(self, url: str) -> None:
        self._schema = [_SCHEMA, *_SCHEMA_OPTION.findall(url)][-1]
        if not url.startswith(("postgresql://", "postgres://")):
            raise InvalidInputError("--storage takes a postgresql:// URL")
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self._schema):
            raise InvalidInputError("schema= in --storage must be lower-case letters, digits and underscores")
        self._url = _SCHEMA_OPTION.sub("", url).rstrip("?&")
        with self._alone() as database:
            if database.execute("SELECT current_schema()").fetchone() == (None,):
                database.execute(SQL("CREATE SCHEMA {}").format(Identifier(self._schema)))
            # With our own connections, neither Optuna nor SQLAlchemy ever sees the password.
            self._database = RDBStorage("postgresql+psycopg://", {"creator": self._connect, "pool_pre_ping": True})
        super().__init__(self._database)

    def check(self, conditions: Mapping[str, object]) -> None:
        studies = {study.study_name: study.user_attrs for study in self._storage.get_all_studies()}
        if terms := studies.get(_SHARED_STUDY, {}).get("terms"):
            changed = [name for name, value in _digests(conditions).items() if terms["conditions"].get(name) != value]
            if changed:
                raise InvalidInputError(
                    f"the study in the schema {self._schema} differs in: {', '.join(changed)}. "
                    "Run the command that began it, or add schema=NAME to the URL's options for a new study"
                )

    def join(self, conditions: Mapping[str, object], ranges: Mapping[str, Any]) -> dict[str, Any]:
        with self._alone():
            self.check(conditions)
            agreed = self._open(_SHARED_STUDY, conditions, ranges)
            self.name = self._schema
            self.worker = self._storage.get_study_user_attrs(self._study_id).get("workers", 0)
            self._storage.set_study_user_attr(self._study_id, "workers", self.worker + 1)
        return agreed

    def close(self) -> None:
        self._database.remove_session()
        self._database.engine.dispose()

    def _connect(self) -> psycopg.Connection[Any]:
        database = psycopg.connect(self._url, connect_timeout=10)
        database.execute(SQL("SET search_path = {}").format(Identifier(self._schema)))
        database.commit()
        return database

    @contextmanager
    def _alone(self) -> Iterator[psycopg.Connection[Any]]:
        """Workers that start together would otherwise race to create the tables and the study."""
        with self._connect() as database:
            database.autocommit = True
            database.execute("SELECT pg_advisory_lock(hashtext(%s))", [f"memsys tune {self._schema}"])
            yield database


@contextmanager
def open_journal(url: str | None, folder: Path) -> Iterator[Journal]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        if url is None:
            with FileLock(folder / ".study.lock", timeout=0):
                yield Journal(JournalStorage(JournalFileBackend(str(folder / "study.log"))))
        else:
            with closing(_SharedJournal(url)) as journal:
                yield journal
    except Timeout:
        raise InvalidInputError(f"another study is running in {folder}; workers share one through --storage") from None
    except (psycopg.Error, SQLAlchemyError, StorageInternalError) as error:
        # The message is left out: it may quote the URL, with its password.
        raise StoreError(f"cannot use the study's database ({type(error).__name__}); check --storage") from None


def _digests(conditions: Mapping[str, object]) -> dict[str, str]:
    return {name: digest(json.dumps(value, sort_keys=True)) for name, value in conditions.items()}
