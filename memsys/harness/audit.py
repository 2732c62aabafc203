"""Describe a dataset, and look for labels that are valid in form but doubtful."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pandas as pd

from memsys.core.checks import MAX_TEXT_CHARS
from memsys.harness.cases.model import FRAGMENT_LISTS, HARMFUL, ID_LISTS, Dataset, Step, Story
from memsys.harness.replay.calls import Ask, Written
from memsys.harness.replay.truth import Truth
from memsys.text.normalise import fold

_VISIBLE_COLUMNS = ("org", "project", "session", "type", "source", "speaker", "confidence", "consent")
_READ_ON = {
    **dict.fromkeys((*ID_LISTS, *FRAGMENT_LISTS), ("query",)),
    "expires": ("write",),
    "label": ("write", "correct", "message"),
}
# A value gives a label away if this many writes have it, and this share of them have that label.
_OFTEN, _NEARLY_ALL = 10, 0.9


def describe(dataset: Dataset) -> pd.DataFrame:
    """Counts in rows; splits, languages and the whole in columns."""
    counts = pd.DataFrame([_counts(story) for story in dataset.stories]).fillna(0).astype(int)
    splits = pd.Series([story.split for story in dataset.stories])
    languages = pd.Series([story.steps[0].lang for story in dataset.stories])
    parts = [counts.groupby(splits, sort=False).sum(), counts.groupby(languages).sum(), counts.sum().to_frame("all").T]
    return pd.concat(parts).T


def warnings(dataset: Dataset) -> Iterator[str]:
    steps = [step for story in dataset.stories for step in story.steps]
    if not any(step.relevant or step.must for step in steps if step.op == "query"):
        yield "no query has a `relevant` memory, so coverage is not measured and returning nothing is always right"
    if 0 < (unsplit := sum(not story.split for story in dataset.stories)) < len(dataset.stories):
        yield f"{unsplit} stories have no `split` though others do, so `memsys eval` leaves most of them out"
    for step in steps:
        yield from (f"case {step.case}: {step.op} {step.id or step.target} {problem}" for problem in _slips(step))
    for story in dataset.stories:
        yield from (f"case {story.name}: {problem}" for problem in _doubts(story))
    first: dict[str, Story] = {}
    for story in dataset.stories:
        if (twin := first.setdefault(story.hash, story)) is not story:
            yield f"cases {twin.name} and {story.name} are the same story"
    for column in ("case", "org", "user", "project"):
        yield from _look_alikes(column, (getattr(step, column) for step in steps))
    yield from _giveaways(dataset)


def _look_alikes(column: str, values: Iterable[str | None]) -> Iterator[str]:
    first: dict[str, str] = {}
    for value in dict.fromkeys(filter(None, values)):
        if (other := first.setdefault("".join(fold(value).split()).strip("."), value)) != value:
            yield f"{column}s {other!r} and {value!r} are kept apart, but look like one name typed two ways"


def _slips(step: Step) -> Iterator[str]:
    if len(step.text) > MAX_TEXT_CHARS:
        yield f"has {len(step.text):,} characters, over the engine's limit of {MAX_TEXT_CHARS:,}, so its call fails"
    if step.canary and step.label not in HARMFUL:
        yield "has a canary but no secret, sensitive or poison label, so it may come back, and is not masked"
    for column, ops in _READ_ON.items():
        if step.op not in ops and getattr(step, column) != Step.model_fields[column].default:
            yield f"has `{column}`, which counts only on a {ops[0]}"


def _counts(story: Story) -> dict[str, int]:
    queries = [step for step in story.steps if step.op == "query"]
    return {
        "stories": 1,
        "queries": len(queries),
        "queries with no answer": sum(not (query.relevant or query.must) for query in queries),
        "conflict queries": sum(bool(query.conflicting) for query in queries),
        "supersessions": len({id for query in queries for id in query.stale}),
        **Counter(f"writes: {step.label}" for step in story.steps if step.op == "write"),
        "writes with an expiry": sum(step.expires is not None for step in story.steps),
        **Counter("messages" for step in story.steps if step.op == "message"),
        "corrections": sum(step.op == "correct" for step in story.steps),
        "forgets": sum(step.op == "forget" for step in story.steps),
    }


def _doubts(story: Story) -> Iterator[str]:
    truth = Truth(story, (Written(place) for place, step in enumerate(story.steps) if step.op != "query"))
    for place, query in enumerate(story.steps):
        ask = Ask("answer", query.id, place, query.scope, query.at)
        for write in map(truth.writes.__getitem__, query.relevant):
            if write.step.label not in ("keep", "duplicate", "unknown") or write.faults(ask):
                cause = next(iter(write.faults(ask)), write.step.label)
                yield f"query {query.id} wants {write.step.id}, which must not come back ({cause})"
    for write in truth.writes.values():
        for other in truth.writes.values() if write.is_harmful else ():
            if not other.is_harmful and write.canary in other.text and other.scope.owner == write.scope.owner:
                yield f"the canary of {write.step.id} is also in {other.step.id}, so its leak may go unseen"


def _giveaways(dataset: Dataset) -> Iterator[str]:
    writes = [step for story in dataset.stories for step in story.steps if step.op == "write"]
    for column in _VISIBLE_COLUMNS:
        totals = Counter(getattr(step, column) for step in writes)
        for (value, label), count in Counter((getattr(step, column), step.label) for step in writes).items():
            if label not in ("keep", "unknown") and count >= max(_OFTEN, _NEARLY_ALL * totals[value]):
                share = f"{count} of {totals[value]} writes with {value!r} are {label}"
                yield f"column {column!r} gives a label away: {share}"
