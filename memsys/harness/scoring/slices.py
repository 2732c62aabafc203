"""Measures for each value of a column of the cases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.model import Dataset, Step, Story, digest
from memsys.harness.replay.attribution.masking import Masker
from memsys.harness.scoring.findings import Findings
from memsys.harness.scoring.measures import Estimate, estimates_by_group

Sliced = dict[str, dict[str, Estimate]]
"""By value, then by measure."""

_ON_REQUEST = ("case", "split", "org", "user", "project", "session")
# A column with more values than this is more likely a note or an id than a slice.
_MOST_REPORTED = 40


class SliceCount(NamedTuple):
    """What one story adds to one slice."""

    column: str
    value: str
    case: str
    steps: str
    """A digest of the steps that have this value, since a story's hash leaves slices out."""
    totals: dict[str, tuple[float, float]]
    """The mean over its plays."""


def slice_counts(story: Story, plays: Sequence[Findings]) -> Iterator[SliceCount]:
    mask, members, by_step = Masker(story), defaultdict(list), defaultdict(list)
    for findings in plays:
        for count in findings.counts:
            by_step[count.step].append(count)
    for id, step in sorted(story.by_id.items()):
        for key in {(column, mask(value)) for column, value in _slices(step, story)}:
            members[key].append(id)
    for (column, value), ids in sorted(members.items()):
        sums = Findings([count for id in ids for count in by_step[id] if count.total]).totals()
        totals = {name: (round(amount / len(plays), 12), total / len(plays)) for name, (amount, total) in sums.items()}
        yield SliceCount(column, value, story.name, digest(repr(ids)), totals)


def sliced(counts: Sequence[SliceCount], column: str, seed: int) -> Sliced:
    return _by_columns(counts, [column], seed)[column]


def reported(counts: Sequence[SliceCount], seed: int) -> dict[str, Sliced]:
    """The slices that a run shows without being asked."""
    values = defaultdict(set)
    for one in counts:
        if one.totals and one.column not in _ON_REQUEST:
            values[one.column].add(one.value)
    return _by_columns(counts, [name for name in sorted(values) if len(values[name]) <= _MOST_REPORTED], seed)


def _by_columns(counts: Sequence[SliceCount], columns: Sequence[str], seed: int) -> dict[str, Sliced]:
    groups, slices = defaultdict(list), dict[str, Sliced]({column: {} for column in columns})
    for one in counts:
        if one.totals and one.column in slices:
            groups[one.column, one.value].append(one.totals)
    for (column, value), measures in sorted(estimates_by_group(groups, seed).items()):
        slices[column][value] = measures
    return slices


def columns_of(dataset: Dataset) -> set[str]:
    return {name for story in dataset.stories for step in story.by_id.values() for name, _ in _slices(step, story)}


def find_column(name: object, columns: Iterable[str], owner: str) -> str:
    """As it is spelt in `columns`, which is not always as in a file's header."""
    known = sorted(set(columns))
    for column in (name, {"tags": "tag"}.get(header := str(name).strip().lower(), header)):
        if column in known:
            return str(column)
    raise InvalidInputError(f"{owner} has no column {name!r:.60} to slice by; it has {', '.join(known)}")


def _slices(step: Step, story: Story) -> Iterator[tuple[str, str]]:
    """A query's type is that of the memories that it should find."""
    yield from ((column, value) for column in ("lang", *_ON_REQUEST) if (value := getattr(step, column)))
    yield from (("tag", tag) for tag in step.tags)
    memories = [story.by_id[id] for id in step.relevant] if step.op == "query" else [step]
    yield from (("type", story.origin(memory).type) for memory in memories)
    yield from step.extra.items()
