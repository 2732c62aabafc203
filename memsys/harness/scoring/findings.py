"""What a story adds to each measure, and what went wrong in it."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Count(NamedTuple):
    """What one step adds to a measure's numerator and denominator."""

    measure: str
    step: str
    amount: float
    total: int = 1


class Failure(NamedTuple):
    measure: str
    query: str
    """A query's id, a description of a probe, or nothing for a failure in writing."""
    memory: str

    @property
    def identity(self) -> tuple[str, ...]:
        """A memory that came back is one failure, whichever queries brought it."""
        return (self.measure, self.memory) if self.measure.startswith(("leak_", "stale_")) else self


@dataclass
class Findings:
    counts: list[Count] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def count_write(self, measure: str, id: str, is_fault: bool, query: str = "") -> None:
        """For a measure that counts the writes at fault."""
        self.counts.append(Count(measure, id, is_fault))
        if is_fault:
            self.failures.append(Failure(measure, query, id))

    def totals(self) -> dict[str, tuple[float, int]]:
        sums: dict[str, tuple[float, int]] = {}
        for measure, _, amount, total in self.counts:
            above, below = sums.get(measure, (0.0, 0))
            sums[measure] = above + amount, below + total
        return sums
