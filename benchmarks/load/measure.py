"""Load-test two real servers on one PostgreSQL, and measure what a sizing needs."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import urllib3

from benchmarks.commands import Checkout
from benchmarks.load import rig
from benchmarks.load.report import Cost, Latency, Load
from benchmarks.load.traffic import Fault, Person
from memsys.core.errors import MemsysError
from memsys.core.records import Scope
from memsys.engine.store.store import Store
from memsys.serve.tokens import TokenFile

_SERVERS = 2
# In this order: the first call of an owner on each server finds no index, and only what was written can be forgotten.
_CALLS: dict[str, Callable[[Person], object]] = {
    "cold_recall": Person.ask,
    "recall": Person.ask,
    "remember": Person.remember,
    "forget": Person.forget,
}


@dataclass(frozen=True, slots=True)
class _Size:
    owners: int
    memories: int
    clients: int
    seconds: float


_FULL = _Size(owners=64, memories=200, clients=8, seconds=20)
_QUICK = _Size(owners=8, memories=20, clients=4, seconds=2)


def measure(folder: Path, url: str, *, quick: bool) -> Load:
    """In a scratch schema of the database at `url`. The folder gets the token file and the servers' logs."""
    size = _QUICK if quick else _FULL
    with ExitStack() as stack:
        location = stack.enter_context(rig.scratch_schema(url))
        store = stack.enter_context(closing(Store.open(location)))
        empty = rig.stored_bytes(store)
        people, servers = stack.enter_context(_serving(Checkout(), location, size, folder))
        filled, per_owner = rig.stored_bytes(store) - empty, rig.bytes_per_owner(store)
        per_memory, database = (filled / size.owners - per_owner) / size.memories, rig.postmaster(store)

        idle_rss = _resident(servers)
        alone = {name: _cost(call, people, servers, database) for name, call in _CALLS.items()}
        seconds = _play(people, size)
        mixed = _take_latencies(people)
        loaded_rss = _resident(servers)
        for person in people:
            person.audit()
        faults = sum((person.faults for person in people), Counter[Fault]())
        return Load(
            servers=len(servers),
            clients=size.clients,
            owners=size.owners,
            memories_per_owner=size.memories,
            seconds=seconds,
            mixed=mixed,
            alone=alone,
            cross_owner_hits=faults["cross_owner_hits"],
            lost_writes=faults["lost_writes"],
            forgotten_returned=faults["forgotten_returned"],
            failed_requests=faults["failed_requests"],
            bytes_per_memory=per_memory,
            bytes_per_owner=per_owner,
            idle_rss_bytes=idle_rss,
            loaded_rss_bytes=loaded_rss,
            is_durable=rig.is_durable(store),
        )


def throughput(checkout: Checkout, folder: Path, url: str, *, quick: bool) -> tuple[float, int]:
    """The same test on another commit: its calls a second, and the bytes of a server's memory afterwards."""
    size = _QUICK if quick else _FULL
    with rig.scratch_schema(url) as location, _serving(checkout, location, size, folder) as (people, servers):
        for call in _CALLS.values():
            _cost(call, people, servers, None)
        seconds = _play(people, size)
        if any(person.faults["failed_requests"] for person in people):
            raise MemsysError("requests to the other commit's servers failed")
        return sum(one.calls for one in _take_latencies(people).values()) / seconds, _resident(servers)


@contextmanager
def _serving(
    checkout: Checkout, location: str, size: _Size, folder: Path
) -> Iterator[tuple[list[Person], list[psutil.Process]]]:
    """The owners of a filled store, and the servers that they call."""
    tokens = TokenFile(folder / "load.tokens")
    scopes = [Scope(org="load", user=f"user-{number:07}") for number in range(size.owners)]
    secrets = [tokens.create("person", scope.owner)[1] for scope in scopes]
    ids = rig.fill(checkout, location, scopes, size.memories)
    with ExitStack() as stack:
        running = stack.enter_context(rig.servers(checkout, _SERVERS, location, tokens.path, folder))
        pools = [stack.enter_context(urllib3.connection_from_url(one, maxsize=size.clients)) for one in running]
        people = [Person(pools, secret, ids[number], seed=number) for number, secret in enumerate(secrets)]
        yield people, list(running.values())


def _resident(servers: Sequence[psutil.Process]) -> int:
    return max(server.memory_info().rss for server in servers)


def _cost(
    call: Callable[[Person], object],
    people: Sequence[Person],
    servers: Sequence[psutil.Process],
    database: psutil.Process | None,
) -> Cost:
    """Everyone makes the call once on each server."""

    def used() -> tuple[float, float]:
        return sum(map(rig.cpu_seconds, servers)), rig.cpu_seconds(database) if database else 0

    before = used()
    for _ in servers:
        for person in people:
            call(person)
    after = used()
    [latency] = _take_latencies(people).values()
    in_servers, in_database = ((end - start) / latency.calls for start, end in zip(before, after, strict=True))
    return Cost(latency, in_servers, in_database if database else None)


def _play(people: Sequence[Person], size: _Size) -> float:
    """How long it took. Each client has people of its own."""
    start = time.perf_counter()

    def client(number: int) -> None:
        for person in cycle(people[number :: size.clients]):
            person.play_round()
            if time.perf_counter() - start > size.seconds:
                return

    with ThreadPoolExecutor(size.clients) as clients:
        list(clients.map(client, range(size.clients)))
    return time.perf_counter() - start


def _take_latencies(people: Sequence[Person]) -> dict[str, Latency]:
    """By route, of the calls since they were last taken."""
    by_route = defaultdict(list)
    for person in people:
        for route, seconds in person.timings:
            by_route[route].append(seconds * 1000)
        person.timings.clear()
    return {
        route: Latency(len(times), *map(float, np.percentile(times, [50, 95])))
        for route, times in sorted(by_route.items())
    }
