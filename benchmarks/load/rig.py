"""What the load test runs on: a filled scratch store, real servers, and gauges on their processes."""

import json
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from benchmarks import commands
from benchmarks.commands import Checkout
from benchmarks.load.fill import CONFIG
from memsys.core.locations import in_schema, split_schema
from memsys.core.records import Scope
from memsys.engine.store.store import Store

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SAMPLE_OF_OWNERS = 2_000


@contextmanager
def scratch_schema(url: str) -> Iterator[str]:
    """Its URL. A real store in the database is not touched."""
    schema = f"memsys_load_{uuid.uuid4().hex}"
    try:
        yield in_schema(url, schema)
    finally:
        with psycopg.connect(split_schema(url)[0]) as database:
            database.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


def fill(checkout: Checkout, location: str, scopes: Sequence[Scope], memories: int) -> list[list[str]]:
    """Each scope's ids. The checkout writes the store, so that it has that commit's format."""
    job = json.dumps({"location": location, "owners": [scope.owner for scope in scopes], "memories": memories})
    done = commands.run([sys.executable, "-m", "benchmarks.load.fill"], given=job, variables=checkout.variables)
    return list(json.loads(done.stdout))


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
def servers(
    checkout: Checkout, count: int, location: str, tokens: Path, folder: Path
) -> Iterator[dict[str, psutil.Process]]:
    """By their addresses."""
    # The URL may hold a password, which a command line would show.
    settings = {"MEMSYS_STORE": location, "MEMSYS_TOKENS": str(tokens), "MEMSYS_CONFIG": CONFIG}
    with commands.servers(count, checkout.variables | _ONE_THREAD | settings, folder) as started:
        yield {address: psutil.Process(pid) for address, pid in started.items()}
