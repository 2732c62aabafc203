"""What the load test measured, and the sizing for a million owners that follows from it."""

import math
from dataclasses import dataclass

from memsys.core.markdown import markdown_table

_OWNERS = 1_000_000
_ACTIVE_SHARE = 0.1
_DAILY_CALLS = {"cold_recall": 10, "recall": 40, "remember": 10, "forget": 1}
_PEAK_FACTOR = 3
_CORE_USE = 0.5


@dataclass(frozen=True, slots=True)
class Latency:
    calls: int
    p50_ms: float
    p95_ms: float


@dataclass(frozen=True, slots=True)
class Cost:
    """Of one call, with nothing else going on."""

    latency: Latency
    server_cpu_seconds: float
    database_cpu_seconds: float | None
    """None if PostgreSQL's processes cannot be seen from here."""


@dataclass(frozen=True, slots=True)
class Load:
    servers: int
    clients: int
    owners: int
    memories_per_owner: int
    seconds: float
    mixed: dict[str, Latency]
    """By route, with all clients calling at once."""
    alone: dict[str, Cost]
    """By route; `cold_recall` is of an owner whose index the server must first build."""
    cross_owner_hits: int
    lost_writes: int
    forgotten_returned: int
    failed_requests: int
    bytes_per_memory: float
    bytes_per_owner: float
    idle_rss_bytes: int
    loaded_rss_bytes: int
    is_durable: bool
    """Whether PostgreSQL waits for the disk at each commit."""

    @property
    def calls_per_second(self) -> float:
        return sum(latency.calls for latency in self.mixed.values()) / self.seconds

    @property
    def faults(self) -> int:
        return self.cross_owner_hits + self.lost_writes + self.forgotten_returned + self.failed_requests


def section(load: Load) -> str:
    """As Markdown."""
    return "\n\n".join([*_under_load(load), *_costs(load), *_sizing(load)]) + "\n"


def _under_load(load: Load) -> list[str]:
    return [
        "## Servers on one PostgreSQL",
        f"{load.servers} `memsys serve` processes (`fast`, one thread for the model each) share one store of "
        f"{load.owners:,} owners with {load.memories_per_owner:,} generated memories each. {load.clients} clients call "
        f"without a pause for {load.seconds:.0f} s, and each owner's calls go to the servers in turn. Clients and "
        f"servers share one machine. PostgreSQL {'waits' if load.is_durable else 'does not wait'} for the disk at a "
        f"commit. Throughput is **{load.calls_per_second:,.0f} calls a second**; times include queueing.",
        markdown_table(
            ("call", "calls", "a second", "p50 ms", "p95 ms"),
            (
                (route, f"{one.calls:,}", f"{one.calls / load.seconds:.1f}", f"{one.p50_ms:.1f}", f"{one.p95_ms:.1f}")
                for route, one in load.mixed.items()
            ),
        ),
        markdown_table(
            (f"check: {'FAILED' if load.faults else 'passed'}", "count"),
            [
                ("hits that belong to another owner", f"{load.cross_owner_hits:,}"),
                ("acknowledged writes missing on the other server, or at the end", f"{load.lost_writes:,}"),
                ("forgotten memories returned by either server", f"{load.forgotten_returned:,}"),
                ("failed requests", f"{load.failed_requests:,}"),
            ],
        ),
    ]


def _costs(load: Load) -> list[str]:
    def milliseconds(seconds: float | None) -> str:
        return "not measured" if seconds is None else f"{seconds * 1000:.1f}"

    return [
        "One call at a time. A cold recall is of an owner who is not in the server's cache of indexes.",
        markdown_table(
            ("call", "calls", "p50 ms", "p95 ms", "server CPU ms", "PostgreSQL CPU ms"),
            (
                (
                    name.replace("_", " "),
                    f"{one.latency.calls:,}",
                    f"{one.latency.p50_ms:.1f}",
                    f"{one.latency.p95_ms:.1f}",
                    milliseconds(one.server_cpu_seconds),
                    milliseconds(one.database_cpu_seconds),
                )
                for name, one in load.alone.items()
            ),
        ),
        f"Tables and indexes take {load.bytes_per_memory:,.0f} bytes a memory, with its vector and audit entry, and "
        f"{load.bytes_per_owner:,.0f} bytes an owner. A server's resident memory is "
        f"{load.idle_rss_bytes / 1e6:,.0f} MB at its start, and {load.loaded_rss_bytes / 1e6:,.0f} MB after the test.",
    ]


def _sizing(load: Load) -> list[str]:
    peak = {name: _OWNERS * _ACTIVE_SHARE * calls / 86_400 * _PEAK_FACTOR for name, calls in _DAILY_CALLS.items()}
    all_cold = peak | {"cold_recall": peak["cold_recall"] + peak["recall"], "recall": 0}
    daily = ", ".join(f"{name.replace('_', ' ')} {calls}" for name, calls in _DAILY_CALLS.items())
    disk = _OWNERS * (load.bytes_per_owner + load.memories_per_owner * load.bytes_per_memory)

    def cores(cpu: str, rates: dict[str, float]) -> str:
        costs = [getattr(load.alone[name], cpu) for name in rates]
        if None in costs:
            return "not measured"
        return str(math.ceil(sum(cost * rate for cost, rate in zip(costs, rates.values(), strict=True)) / _CORE_USE))

    return [
        "### Sizing for a million owners",
        "**An extrapolation: nothing of this size was run.** It assumes:",
        f"- {load.memories_per_owner:,} memories an owner, and {_ACTIVE_SHARE:.0%} of owners active on a day.\n"
        f"- Calls a day of each active owner: {daily}.\n"
        f"- A peak of {_PEAK_FACTOR} times the mean, which is {sum(peak.values()):,.0f} calls a second.\n"
        f"- Cores like these, {_CORE_USE:.0%} busy at the peak.\n"
        "- Disks that keep up. The measured store fits in RAM; at full size a cold recall also reads about "
        f"{load.memories_per_owner * load.bytes_per_memory / 1e3:,.0f} kB of scattered rows.\n"
        "- Owners split among groups of servers, each with a token file of its own.",
        markdown_table(
            ("need", "as assumed", "if every recall is cold"),
            [
                ("server processes, a core each", *(cores("server_cpu_seconds", one) for one in (peak, all_cold))),
                ("PostgreSQL cores", *(cores("database_cpu_seconds", one) for one in (peak, all_cold))),
                ("database GB, before bloat, log and replicas", f"{disk / 1e9:,.0f}", f"{disk / 1e9:,.0f}"),
            ],
        ),
    ]
