"""A run cannot be judged if too many of its hits stand for no known write."""

from collections.abc import Iterator, Mapping

from memsys.harness.gate.verdict import Check, Result, failures_of
from memsys.harness.results.runs import Run

MOST_UNPLACED = 0.2


def unplaced_checks(run: Run, baseline: Run | None, limits: Mapping[str, float]) -> Iterator[Check]:
    """A limit on `unplaced` replaces the usual share, for a system that returns knowledge of its own."""
    most = limits.get("unplaced", MOST_UNPLACED)
    for name, one in (("unplaced", run), ("baseline unplaced", baseline)):
        if one and "unplaced" in one.measures and (share := one.measures["unplaced"].value) > most:
            summary = f"{share:.0%} of the hits say nothing that was written, and at most {most:.0%} may"
            yield Check(name, Result.CANNOT_JUDGE, summary, failures_of(one, "unplaced"))
