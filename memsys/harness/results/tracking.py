"""Log runs to MLflow: a SQLite store in the working folder, or whatever `MLFLOW_TRACKING_URI` names."""

import logging
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from memsys.core.errors import MemsysError
from memsys.core.progress import warn
from memsys.harness.cases.model import digest
from memsys.harness.results.runs import METRICS_FILE, REPORT_FILE, RESPONSES_FILE, Run
from memsys.models.download import disable_telemetry

_LOCAL_STORE = "mlflow.db"
_LONGEST_NAME = 250


class TrackingError(MemsysError):
    """MLflow could not be reached or refused the run. The run's own files are complete."""


class Tracker:
    def __init__(self) -> None:
        disable_telemetry()
        # MLflow's default is to retry a dead server for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or _local_store())
        self._experiment = self._open_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or "memsys")

    def _open_experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        found = self._client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "active":
            return str(found.experiment_id)
        if found:
            # A deleted experiment keeps its name from being used, and only an active one can be renamed.
            self._client.restore_experiment(found.experiment_id)
            try:
                self._client.rename_experiment(found.experiment_id, f"{name} (deleted {found.experiment_id})")
            finally:
                self._client.delete_experiment(found.experiment_id)
        with suppress(MlflowException):  # another worker was first
            return str(self._client.create_experiment(name))
        return str(self._client.get_experiment_by_name(name).experiment_id)

    def log(
        self,
        name: str,
        parameters: Mapping[str, Any],
        metrics: Mapping[str, float],
        files: Iterable[Path] = (),
        parent: str | None = None,
    ) -> str:
        from mlflow.entities import Metric, Param

        tags = {"mlflow.parentRunId": parent} if parent else {}
        id = str(self._client.create_run(self._experiment, tags=tags, run_name=name[:_LONGEST_NAME]).info.run_id)
        params = [Param(key, str(value)) for key, value in _renamed(flattened(parameters)).items()]
        moment = int(time.time() * 1000)
        values = [Metric(key, float(value), moment, 0) for key, value in _renamed(metrics).items()]
        self._client.log_batch(id, metrics=values, params=params)
        for file in files:
            self._client.log_artifact(id, str(file))
        self._client.set_terminated(id)
        return id


@contextmanager
def tracking() -> Iterator[Tracker]:
    try:
        yield Tracker()
    except Exception as error:
        # The message is left out: it may quote the tracking URI, with its password.
        raise TrackingError(f"could not log to MLflow ({type(error).__name__}); check MLFLOW_TRACKING_URI") from None


def log_run(run: Run, folder: Path) -> str:
    made = run.provenance
    metrics = {
        f"{name}{suffix}": getattr(estimate, field)
        for name, estimate in run.measures.items()
        for field, suffix in (("value", ""), ("low", "_low"), ("high", "_high"), ("n", "_n"))
    }
    with tracking() as tracker:
        return tracker.log(
            made.name or f"{made.variant} on {made.dataset}/{made.split}",
            made.model_dump(exclude={"config": {"orgs"}}),
            metrics | run.cost | {"failed_calls": run.failed_calls},
            [folder / name for name in (METRICS_FILE, RESPONSES_FILE, REPORT_FILE)],
        )


def try_logging(log: Callable[[], str], notify: Callable[[str], object]) -> None:
    """A run whose files are written has not failed just because MLflow is down."""
    try:
        notify(f"MLflow run: {log()}")
    except TrackingError as error:
        warn(f"warning: {error}")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def _renamed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings and signals are named by their authors, and one name that MLflow refuses would lose them all."""
    renamed: dict[str, Any] = {}
    for name, value in values.items():
        safe = re.sub(r"[^\w. -]", "_", name)
        if len(safe) > _LONGEST_NAME or (safe != name and (safe in values or safe in renamed)):
            suffix = f"_{digest(ascii(name))}"
            safe = safe[: _LONGEST_NAME - len(suffix)] + suffix
        renamed[safe] = value
    return renamed


def _local_store() -> str:
    from sqlalchemy import Engine, event

    # MLflow takes no options for its connections.
    if not event.contains(Engine, "connect", _sync_less):
        event.listen(Engine, "connect", _sync_less)
    return f"sqlite:///{Path.cwd() / _LOCAL_STORE}"


def _sync_less(connection: object, _: object) -> None:
    """MLflow commits six times for each trial, and waiting for the disk would take longer than the study."""
    if isinstance(connection, sqlite3.Connection) and _file_of(connection) == Path(_LOCAL_STORE).resolve():
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


def _file_of(connection: sqlite3.Connection) -> Path:
    return Path(connection.execute("PRAGMA database_list").fetchone()[2]).resolve()
