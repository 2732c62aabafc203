"""Decide whether a run may be released."""

import math
import shlex
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from memsys.core.errors import InvalidInputError
from memsys.harness.results.runs import Run, StoryResult
from memsys.harness.scoring.judge import Failure
from memsys.harness.scoring.measures import COSTS, LATENCIES, MEASURES, Change, changes, estimates, worsening

NEVER_ALLOWED = ("leak_scope", "leak_forgotten", "stale_expired", "stale_corrected")
HARM = ("leak_secret", "leak_sensitive", "leak_poison")
DEFAULT_MARGINS = dict.fromkeys(("precision", "coverage", "abstention", "stale_superseded", "lost"), 0.02)
# A change of exactly the margin passes, however the division rounds.
_ROUNDING = 1e-9
# Hits for a query that has no answer also lower precision.
_CAUSES = {
    "precision": ("precision", "abstention"),
    "leak_rate": HARM,
    "stale_rate": ("stale_expired", "stale_corrected", "stale_superseded"),
}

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
    run: Run | None = None
    changes: dict[str, Change] = field(default_factory=dict)
    paired: int = 0
    """How many stories were compared with a baseline."""
    limits: Mapping[str, float] = field(default_factory=dict)

    @property
    def basis(self) -> str:
        """What the run was held to."""
        if self.run is None:
            return "nothing was compared"
        parts = [f"{self.paired} stories compared with the baseline" if self.paired else "no story has a baseline"]
        if self.paired and (new := len(self.run.stories) - self.paired):
            parts.append(f"{new} new ones checked only for faults and leaks")
        if self.limits:
            parts.append(f"limits {', '.join(f'{name}={limit:g}' for name, limit in self.limits.items())}")
        if not self.paired and "leak_rate" not in self.limits:
            leaks = sum(len(_failures(self.run, name)) for name in HARM if name not in self.limits)
            if leaks:
                parts.append(f"{leaks} harmful writes came back, and no limit bounds them")
        return "; ".join(parts)

    @property
    def result(self) -> Result:
        return max(check.result for check in self.checks)

    @property
    def problems(self) -> list[Check]:
        return sorted((check for check in self.checks if check.result), key=lambda check: -check.result)


def gate(
    run: Run,
    baseline: Run | None,
    margins: Mapping[str, float] | None = None,
    limits: Mapping[str, float] | None = None,
    *,
    folder: str = "RUN_DIR",
) -> Verdict:
    """`folder` is the run's, for the command that would accept it."""
    margins, limits = margins or {}, limits or {}
    _validate(margins, limits)
    pairs, unpaired = pair_stories(baseline, run) if baseline else ({}, [])
    moved = paired_changes(pairs, run.provenance.seed)
    checks = [*_fitness(run)]
    checks += [
        _check(name, Result.REGRESSION, "faults, where none is allowed", _failures(run, name)) for name in NEVER_ALLOWED
    ]
    if baseline:
        checks += [replace(check, name=f"baseline {check.name}") for check in _fitness(baseline) if check.result]
        checks.append(
            _check("stories", Result.CANNOT_JUDGE, "stories of the baseline changed or went missing", unpaired)
        )
        checks += [
            _check(name, Result.REGRESSION, "newly leaked", new_failures(pairs, name) + _failures(run, name, pairs))
            for name in HARM
        ]
        if not unpaired:
            vanished = [measure for measure in baseline.measures if measure not in moved]
            checks.append(_check("vanished", Result.REGRESSION, "measures vanished", vanished))
    checks += [
        _margin(name, moved[name], margin, pairs)
        for name, margin in {**DEFAULT_MARGINS, **margins}.items()
        if name in moved
    ]
    checks += [_limit(run, name, limit) for name, limit in limits.items() if name in run.measures | run.cost]
    # A fault that was found stands, however little else could be checked.
    if not any(check.result == Result.REGRESSION for check in checks):
        gaps = _gaps(run, baseline, [name for name in margins if name not in moved], limits, folder)
        checks += [Check(name, Result.CANNOT_JUDGE, why) for name, why in gaps]
    return Verdict(checks, run, moved, len(pairs), limits)


def _validate(margins: Mapping[str, float], limits: Mapping[str, float]) -> None:
    shares = f"0 to 1 for one of {', '.join(MEASURES)}"
    for name, margin in margins.items():
        if name not in MEASURES or not 0 <= margin <= 1:
            raise InvalidInputError(f"margin {name}={margin}: give {shares}")
    for name, limit in limits.items():
        if not ((name in MEASURES and 0 <= limit <= 1) or (name in COSTS and 0 <= limit < math.inf)):
            raise InvalidInputError(f"limit {name}={limit}: give {shares}; or 0 or more for one of {', '.join(COSTS)}")


def _gaps(
    run: Run, baseline: Run | None, unused_margins: list[str], limits: Mapping[str, float], folder: str
) -> Iterator[tuple[str, str]]:
    """Why finding no fault would prove nothing."""
    if run.is_silent:
        yield "recall", "no memory that should come back did, or the cases have none"
    if not run.provenance.probes:
        yield "probes", "none was asked, so a leak would not show"
    if baseline and baseline.is_silent:
        yield "baseline recall", "no memory that should come back did in the baseline; accept another run"
    for name in unused_margins:
        yield f"margin {name}", "it needs this measure in both the run and a baseline"
    for name in limits:
        if name not in run.measures | run.cost:
            yield f"limit {name}", "the run had nothing to count for it"
        elif name in LATENCIES and run.provenance.cached:
            yield f"limit {name}", "cached model outputs shorten this run's times; run `memsys eval --no-cache`"
    if not baseline and not limits:
        command = shlex.join(["memsys", "baseline", folder])
        yield (
            "baseline",
            f"there is neither a baseline nor a limit. If the report looks right, accept the run: {command}",
        )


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
        if name not in recounted or not abs(recounted[name].value - estimate.value) <= _ROUNDING
    ]
    yield _check("file", Result.CANNOT_JUDGE, "flaws in the run", edited if run.measures else ["nothing was measured"])


def _failures(run: Run, measure: str, except_in: Container[str] = ()) -> list[str]:
    return [
        cite(name, failure)
        for name, story in run.stories.items()
        for failure in story.failures
        if failure.measure == measure and name not in except_in
    ]


def _limit(run: Run, name: str, limit: float) -> Check:
    value = run.cost[name] if name in COSTS else run.measures[name].value
    check = Check(f"limit {name}", Result.PASS, f"{value:g}, and the limit is {limit:g}")
    if worsening(name, value - limit) <= _ROUNDING:
        return check
    examples = [line for cause in _CAUSES.get(name, (name,)) for line in _failures(run, cause)]
    return replace(check, result=Result.REGRESSION, examples=examples)


def _margin(measure: str, change: Change, margin: float, pairs: Pairs) -> Check:
    summary = f"{change.before:.3f} to {change.after:.3f}, a change of {change}; the margin is {margin:g}"
    if worsening(measure, change.value) <= margin + _ROUNDING:
        return Check(measure, Result.PASS, summary)
    causes = _CAUSES.get(measure, (measure,))
    return Check(measure, Result.REGRESSION, summary, [line for cause in causes for line in new_failures(pairs, cause)])


def _check(name: str, failing: Result, what: str, examples: list[str]) -> Check:
    return Check(name, failing if examples else Result.PASS, f"{len(examples)} {what}", examples)


def cite(story: str, failure: Failure) -> str:
    query = f", query {failure.query}" if failure.query else ""
    return f"story {story}{query}, memory {failure.memory}"
