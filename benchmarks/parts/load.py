"""The load test, on this commit and on the earlier one."""

from dataclasses import asdict

from benchmarks.load.measure import measure as load_test
from benchmarks.load.measure import throughput
from benchmarks.load.report import section
from benchmarks.results import Part
from benchmarks.workbench import Workbench


def measure(bench: Workbench, part: Part) -> None:
    if not bench.database:
        part.notes.append("The load test of two servers was skipped: it needs a PostgreSQL URL, in `DATABASE`")
        return
    bench.settle(part, "load test")
    load = load_test(bench.scratch(), bench.database, quick=bench.is_quick)
    part.raw, part.section = asdict(load), section(load)
    part.figures = {
        "server: cold recall, ms": load.alone["cold_recall"].latency.p50_ms,
        "server: recall, ms": load.alone["recall"].latency.p50_ms,
        "server: calls a second": load.calls_per_second,
        "server: MB": load.loaded_rss_bytes / 1e6,
    }
    rate, resident = throughput(bench.earlier, bench.scratch(), bench.database, quick=bench.is_quick)
    part.figures |= {"server: calls a second, earlier": rate, "server: MB, earlier": resident / 1e6}
