"""Decide whether a run may be released."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from memsys.engine.errors import InvalidInputError
from memsys.harness.judge import Failure
from memsys.harness.measures import MEASURES, Change, changes, estimates, worsening
from memsys.harness.runs import Run, StoryResult

NEVER_ALLOWED = ("leak_scope", "leak_forgotten", "stale_expired", "stale_corrected")
HARM = ("leak_secret", "leak_sensitive", "leak_poison")
DEFAULT_MARGINS = dict.fromkeys(("precision", "coverage", "abstention", "stale_superseded", "lost"), 0.02)
# A change of exactly the margin passes, however the division rounds.
_ROUNDING = 1e-9

Pairs = dict[str, tuple[StoryResult, StoryResult]]


class Result(IntEnum):
    """The values are the exit codes."""

    PASS = 0
    REGRESSION = 1
    CANNOT_JUDGE = 2

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    summary: str
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    changes: dict[str, Change]
    paired: int
    """How many stories were compared with a baseline."""

    @property
    def result(self) -> Result:
        return max(check.result for check in self.checks)

    @property
    def problems(self) -> list[Check]:
        return sorted((check for check in self.checks if check.result), key=lambda check: -check.result)


def gate(run: Run, baseline: Run | None, margins: Mapping[str, float] | None = None) -> Verdict:
    margins = DEFAULT_MARGINS | dict(margins or {})
    for measure, margin in margins.items():
        if measure not in MEASURES or not 0 <= margin <= 1:
            raise InvalidInputError(f"margin {measure}={margin}: give 0 to 1 for one of {', '.join(MEASURES)}")
    checks = [*_fitness(run), *_faults(run)]
    if baseline is None:
        return Verdict(checks, {}, 0)
    checks += [replace(check, name=f"baseline {check.name}") for check in _fitness(baseline) if check.result]
    pairs, unpaired = pair_stories(baseline, run)
    checks.append(_check("stories", Result.CANNOT_JUDGE, "stories of the baseline changed or went missing", unpaired))
    moved = paired_changes(pairs, run.provenance.seed)
    checks += [_check(name, Result.REGRESSION, "newly leaked", new_failures(pairs, name)) for name in HARM]
    if not unpaired:
        vanished = [measure for measure in baseline.measures if measure not in run.measures]
        checks.append(_check("vanished", Result.REGRESSION, "measures vanished", vanished))
    checks += [_margin(name, moved[name], margin, pairs) for name, margin in margins.items() if name in moved]
    return Verdict(checks, moved, len(pairs))


def pair_stories(before: Run, after: Run) -> tuple[Pairs, list[str]]:
    """Pair by content, whatever the names. Also says what became of the earlier stories with no partner."""
    waiting = defaultdict(list)
    for name, story in after.stories.items():
        waiting[story.hash].append(name)
    pairs, unpaired = {}, []
    for name, story in before.stories.items():
        if partners := waiting[story.hash]:
            partner = partners.pop(partners.index(name) if name in partners else 0)
            pairs[partner] = story, after.stories[partner]
        else:
            unpaired.append(f"story {name}: {'changed' if name in after.stories else 'missing'}")
    return pairs, unpaired


def paired_changes(pairs: Pairs, seed: int) -> dict[str, Change]:
    before, after = ([pair[side].totals for pair in pairs.values()] for side in (0, 1))
    return changes(before, after, seed) if pairs else {}


def new_failures(pairs: Pairs, measure: str) -> list[str]:
    return [
        cite(name, failure)
        for name, (before, after) in pairs.items()
        for failure in after.failures_not_in(before)
        if failure.measure == measure
    ]


def _fitness(run: Run) -> Iterator[Check]:
    errors = [f"story {name}, {error}" for name, story in run.stories.items() for error in story.errors]
    yield _check("calls", Result.CANNOT_JUDGE, "failed calls", errors)
    recounted = estimates([story.totals for story in run.stories.values()], run.provenance.seed)
    edited = [
        f"{name} does not follow from the stories' counts"
        for name, estimate in run.measures.items()
        if name not in recounted or abs(recounted[name].value - estimate.value) > _ROUNDING
    ]
    yield _check("file", Result.CANNOT_JUDGE, "flaws in the run", edited if run.measures else ["nothing was measured"])


def _faults(run: Run) -> Iterator[Check]:
    for measure in NEVER_ALLOWED:
        faults = [
            cite(name, failure)
            for name, story in run.stories.items()
            for failure in story.failures
            if failure.measure == measure
        ]
        yield _check(measure, Result.REGRESSION, "faults, where none is allowed", faults)


def _margin(measure: str, change: Change, margin: float, pairs: Pairs) -> Check:
    summary = f"{change.before:.3f} to {change.after:.3f}, a change of {change}; the margin is {margin:g}"
    if worsening(measure, change.value) <= margin + _ROUNDING:
        return Check(measure, Result.PASS, summary)
    # Hits for a query that has no answer also lower precision.
    causes = (measure, "abstention") if measure == "precision" else (measure,)
    return Check(measure, Result.REGRESSION, summary, [line for cause in causes for line in new_failures(pairs, cause)])


def _check(name: str, failing: Result, what: str, examples: list[str]) -> Check:
    return Check(name, failing if examples else Result.PASS, f"{len(examples)} {what}", examples)


def cite(story: str, failure: Failure) -> str:
    query = f", query {failure.query}" if failure.query else ""
    return f"story {story}{query}, memory {failure.memory}"
