"""Paired differences between two runs, and the queries that made them."""

from dataclasses import dataclass

from memsys.core.errors import InvalidInputError
from memsys.harness.gate.rules import pair_stories, paired_changes
from memsys.harness.results.runs import Run
from memsys.harness.scoring.judge import Failure
from memsys.harness.scoring.measures import Change


@dataclass(frozen=True)
class Comparison:
    stories: int
    changes: dict[str, Change]
    fixed: list[tuple[str, Failure]]
    """Failures of the first run that the second lacks, with their stories."""
    broken: list[tuple[str, Failure]]


def compare(first: Run, second: Run) -> Comparison:
    pairs, _ = pair_stories(first, second)
    if not pairs:
        raise InvalidInputError("the two runs have no story in common")
    return Comparison(
        len(pairs),
        paired_changes(pairs, second.provenance.seed),
        [(name, failure) for name, (old, new) in pairs.items() for failure in old.failures_not_in(new)],
        [(name, failure) for name, (old, new) in pairs.items() for failure in new.failures_not_in(old)],
    )
