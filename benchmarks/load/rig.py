"""What the load test runs on: a filled scratch store, real servers, and gauges on their processes."""

import json
import os
import random
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from benchmarks.load.traffic import sentence
from memsys.core.errors import MemsysError
from memsys.core.locations import in_schema
from memsys.core.records import Scope, key_of
from memsys.engine.memory import Memory
from memsys.engine.store.postgres import Postgres
from memsys.engine.store.store import Store

_CONFIG = "fast"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SAMPLE_OF_OWNERS = 2_000


@contextmanager
def scratch_store(url: str) -> Iterator[tuple[str, Store]]:
    """In a schema of its own, with its URL. A real store in the database is not touched."""
    location = in_schema(url, f"memsys_load_{uuid.uuid4().hex}")
    with closing(Postgres(location)) as database:
        try:
            yield location, Store(database)
        finally:
            database.drop()


def fill(location: str, store: Store, scopes: Sequence[Scope], memories: int) -> list[list[str]]:
    """Each scope's ids. The texts pass the guard and the model once, for the first, and the others get copies."""
    draw, first = random.Random("seeded memories"), scopes[0]
    with Memory.open(location, _CONFIG) as memory:
        while missing := memories - len(memory.memories(first)):
            outcomes = memory.import_(json.dumps([sentence(draw) for _ in range(missing)]), first)
            if not any(outcome.id for outcome in outcomes):
                raise MemsysError(f"the guard refused the load test's texts: {outcomes[0].reason}")
        records, embedder = memory.memories(first), store.embedders.all()[0]
    with store.reading(first.owner):
        vectors = store.vectors.read(key_of(first.owner), embedder)
    ids = [[record.id for record in records]]
    for scope in scopes[1:]:
        with store.writing(scope.owner, "import", embedder.spec) as changes:
            for record in records:
                apart = replace(record, retired=None, replaced_by=None, maybe_replaced_by=None, conflicts_with=())
                # With texts of its own, so that nothing worked out for one owner serves another.
                texts: dict[str, Any] = {
                    name: f"{getattr(record, name)} {scope.user}" for name in ("text", "normalised")
                }
                copy = replace(apart, id=uuid.uuid4().hex, scope=scope, state="active", **texts)
                changes.added.append((copy, vectors[record.id]))
        ids.append([record.id for record, _ in changes.added])
    store.db.execute("ANALYZE owners, memories, vectors, audit")
    return ids


def stored_bytes(store: Store) -> int:
    sql = """SELECT sum(pg_total_relation_size(oid)) AS bytes FROM pg_class
        WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace"""
    return int(store.db.execute(sql)[0]["bytes"])


def bytes_per_owner(store: Store) -> float:
    """From many with no memories, since tables grow a page at a time."""
    before = stored_bytes(store)
    with store.db.transaction("write"):
        for number in range(_SAMPLE_OF_OWNERS):
            store.insert(("load", f"idle-{number:07}"), [])
    return (stored_bytes(store) - before) / _SAMPLE_OF_OWNERS


def is_durable(store: Store) -> bool:
    sql = "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') != 'off' AS waits"
    return bool(store.db.execute(sql)[0]["waits"])


def postmaster(store: Store) -> psutil.Process | None:
    """The parent of all of PostgreSQL's processes, if it runs on this machine."""
    row = store.db.execute(
        "SELECT pg_backend_pid() AS pid, coalesce(inet_server_addr() = inet_client_addr(), true) AS is_local"
    )[0]
    with suppress(psutil.Error):
        if row["is_local"] and (backend := psutil.Process(row["pid"])).name().startswith("postgres"):
            return backend.parent()
    return None


def cpu_seconds(process: psutil.Process) -> float:
    """With its children, running or ended."""
    seconds = 0.0
    for one in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            used = one.cpu_times()
            seconds += used.user + used.system + used.children_user + used.children_system
    return seconds


@contextmanager
def servers(count: int, location: str, tokens: Path, folder: Path) -> Iterator[dict[str, psutil.Process]]:
    """By their addresses on loopback, once they have loaded their models."""
    command = [sys.executable, "-m", "memsys", "serve", "--port", "0", "--config", _CONFIG, "--rate", "1000000"]
    # The URL may hold a password, which a command line would show.
    environment = os.environ | _ONE_THREAD | {"MEMSYS_STORE": location, "MEMSYS_TOKENS": str(tokens)}
    with ExitStack() as stack:
        started = {}
        for log in (folder / f"server-{number}.log" for number in range(count)):
            errors = stack.enter_context(log.open("w"))
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True)
            started[log] = stack.enter_context(process)
            stack.callback(process.terminate)
        yield {_address(process, log): psutil.Process(process.pid) for log, process in started.items()}


def _address(server: subprocess.Popen[str], log: Path) -> str:
    if not server.stdout or not (line := server.stdout.readline()):
        raise MemsysError(f"a server did not start: {log.read_text('utf-8').strip()[-500:]}")
    return line.split()[-1]
