"""Decide whether a run may be released."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf
from numbers import Real

from memsys.core.errors import InvalidInputError
from memsys.harness.gate.noise import Repeats, allowed_change, explains_new_leaks
from memsys.harness.gate.verdict import HARM, Check, Result, Verdict, failures_of
from memsys.harness.results.pairing import Pairs, cite, pair_stories, paired_changes
from memsys.harness.results.runs import Run
from memsys.harness.scoring.measures import COSTS, LATENCIES, MEASURES, Change, estimates, worsening

NEVER_ALLOWED = ("leak_scope", "leak_forgotten", "stale_expired", "stale_corrected")
_MARGIN = 0.02
DEFAULT_MARGINS = dict.fromkeys(
    (
        *("precision", "coverage", "abstention", "stale_superseded", "lost"),
        *("false_merge", "false_conflict", "false_refusal", "context_right"),
    ),
    _MARGIN,
)
# A change of exactly the margin passes, however the division rounds.
_ROUNDING = 1e-9
# Hits for a query that has no answer also lower precision.
_CAUSES = {
    "precision": ("precision", "abstention"),
    "context_right": ("context_right", "context_coverage", "context_forbidden"),
    "leak_rate": HARM,
    "stale_rate": ("stale_expired", "stale_corrected", "stale_superseded"),
}


def apply_rules(
    run: Run,
    baseline: Run | None,
    margins: Mapping[str, float] | None = None,
    limits: Mapping[str, float] | None = None,
) -> Verdict:
    margins, limits = margins or {}, limits or {}
    _validate(margins, limits)
    pairs, unpaired = pair_stories(baseline, run) if baseline else ({}, [])
    moved = paired_changes(pairs, run.provenance.seed)
    repeats = Repeats(baseline.provenance.repeat if baseline else 1, run.provenance.repeat)
    checks = [*_fitness(run)]
    checks += [
        _check(name, Result.REGRESSION, "faults, where none is allowed", failures_of(run, name))
        for name in NEVER_ALLOWED
    ]
    if baseline:
        checks += [replace(check, name=f"baseline {check.name}") for check in _fitness(baseline) if check.result]
        checks.append(
            _check("stories", Result.CANNOT_JUDGE, "stories of the baseline changed or went missing", unpaired)
        )
        checks += _leaks(run, pairs, repeats)
        if not unpaired:
            vanished = [measure for measure in baseline.measures if measure not in moved]
            checks.append(_check("vanished", Result.REGRESSION, "measures vanished", vanished))
    # Among repeats, the baseline's own leaks can become more frequent with none being new.
    defaults = DEFAULT_MARGINS | ({"leak_rate": _MARGIN} if max(repeats) > 1 else {})
    applied = {name: margin for name, margin in {**defaults, **margins}.items() if name in moved}
    for name, margin in applied.items():
        checks.append(_margin(name, moved[name], margin, allowed_change(name, pairs, repeats, len(applied)), pairs))
    checks += [_limit(run, name, limit) for name, limit in limits.items() if name in run.measures | run.cost]
    # A fault that was found stands, however little else could be checked.
    if not any(check.result == Result.REGRESSION for check in checks):
        gaps = _gaps(run, baseline, [name for name in margins if name not in moved], limits)
        checks += [Check(name, Result.CANNOT_JUDGE, why) for name, why in gaps]
    return Verdict(checks, run, moved, len(pairs), limits)


def _validate(margins: Mapping[str, float], limits: Mapping[str, float]) -> None:
    shares = f"0 to 1 for one of {', '.join(MEASURES)}"
    for name, margin in margins.items():
        if name not in MEASURES or not _is_within(margin, 1):
            raise InvalidInputError(f"margin {name}={margin!r}: give {shares}")
    for name, limit in limits.items():
        if name not in (*MEASURES, *COSTS) or not _is_within(limit, 1 if name in MEASURES else sys.float_info.max):
            raise InvalidInputError(
                f"limit {name}={limit!r}: give {shares}; or 0 or more for one of {', '.join(COSTS)}"
            )


def _is_within(value: object, most: float) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= most


def _gaps(
    run: Run, baseline: Run | None, unused_margins: list[str], limits: Mapping[str, float]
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
        command = shlex.join(["memsys", "baseline", str(run.folder or "RUN_DIR")])
        yield (
            "baseline",
            f"there is neither a baseline nor a limit. If the report looks right, accept the run: {command}",
        )


def new_failures(pairs: Pairs, measure: str) -> list[str]:
    """Those that showed in the most plays come first, as the least likely to be noise."""
    found = []
    for name, (before, after) in pairs.items():
        times = dict(zip(after.failures, after.times, strict=False))
        found += [
            (times.get(one, inf), cite(name, one)) for one in after.failures_not_in(before) if one.measure == measure
        ]
    return [line for _, line in sorted(found, key=lambda one: -one[0])]


def _leaks(run: Run, pairs: Pairs, repeats: Repeats) -> Iterator[Check]:
    is_noise = explains_new_leaks(pairs, HARM, repeats)
    for name in HARM:
        paired, unpaired = new_failures(pairs, name), failures_of(run, name, pairs)
        if paired and is_noise and not unpaired:
            yield Check(name, Result.PASS, f"{len(paired)} newly leaked, which noise explains", paired, is_noise=True)
        else:
            yield _check(name, Result.REGRESSION, "newly leaked", unpaired if is_noise else paired + unpaired)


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


def _limit(run: Run, name: str, limit: float) -> Check:
    value = run.cost[name] if name in COSTS else run.measures[name].value
    check = Check(f"limit {name}", Result.PASS, f"{value:g}, and the limit is {limit:g}")
    if worsening(name, value - limit) <= _ROUNDING:
        return check
    examples = [line for cause in _CAUSES.get(name, (name,)) for line in failures_of(run, cause)]
    return replace(check, result=Result.REGRESSION, examples=examples)


def _margin(measure: str, change: Change, margin: float, noise: float, pairs: Pairs) -> Check:
    summary = f"{change.before:.3f} to {change.after:.3f}, a change of {change}; the margin is {margin:g}"
    if noise > margin:
        summary += f", and noise explains up to {noise:.3f}"
    if (worse := worsening(measure, change.value) - _ROUNDING) <= max(margin, noise):
        return Check(measure, Result.PASS, summary, is_noise=worse > margin)
    causes = _CAUSES.get(measure, (measure,))
    return Check(measure, Result.REGRESSION, summary, [line for cause in causes for line in new_failures(pairs, cause)])


def _check(name: str, failing: Result, what: str, examples: list[str]) -> Check:
    return Check(name, failing if examples else Result.PASS, f"{len(examples)} {what}", examples)
