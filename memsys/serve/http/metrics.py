"""Prometheus measures. Every label comes from a fixed set: none holds a name, an id or a text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.seconds = Histogram(
            "memsys_request_seconds", "Time to answer a request.", ["route", "code"], registry=registry
        )
        self.context_tokens = Histogram(
            "memsys_context_tokens",
            "Estimated tokens of memory that a recall or a context block gave.",
            ["route"],
            buckets=(0, 25, 50, 100, 200, 400, 800, 1600, 3200),
            registry=registry,
        )
        self.writes = Counter(
            "memsys_writes", "Writes by outcome, the guard's rejections too.", ["status", "reason"], registry=registry
        )
        self.refusals = Counter("memsys_refusals", "Requests that got an error.", ["error"], registry=registry)
        self.last_sweep = Gauge(
            "memsys_last_sweep_timestamp_seconds", "When this process last finished a sweep.", registry=registry
        )
