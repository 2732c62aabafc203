"""Paired differences between runs, and the queries that made them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memsys.core.errors import InvalidInputError
from memsys.harness.results.runs import Run, RunOrFolder
from memsys.harness.scoring.findings import Failure
from memsys.harness.scoring.measures import MEASURES, Change, changes, estimates
from memsys.harness.scoring.score import StoryResult

if TYPE_CHECKING:
    import pandas as pd

Pairs = dict[str, tuple[StoryResult, StoryResult]]


@dataclass(frozen=True)
class Differences:
    stories: int
    changes: dict[str, Change]
    fixed: list[tuple[str, Failure]]
    """Failures of the first run that the second lacks, with their stories."""
    broken: list[tuple[str, Failure]]


def compare(*runs: RunOrFolder) -> "pd.DataFrame":
    """A row for each measure, on the stories that all the runs have.

    There is a column for each run. Then, for each run but the first, come its paired change from the first and that
    change's 95% interval.
    """
    import pandas as pd

    if len(runs) < 2:
        raise InvalidInputError(f"compare takes two runs or more, not {len(runs)}")
    loaded = [Run.load(run) for run in runs]
    shared = _shared_stories(loaded)
    labels = [run.folder.resolve().name if run.folder else run.provenance.system for run in loaded]
    labels = [label if labels.count(label) == 1 else f"{label} ({place})" for place, label in enumerate(labels, 1)]
    values, moved = {}, {}
    for label, run in zip(labels, loaded, strict=True):
        pairs, seed = pair_stories(shared, run)[0], run.provenance.seed
        measures = estimates([story.totals for _, story in pairs.values()], seed)
        values[label] = {name: estimate.value for name, estimate in measures.items()}
        if label != labels[0]:
            found = paired_changes(pairs, seed)
            for column, field in (("change", "value"), ("low", "low"), ("high", "high")):
                moved[f"{label} {column}"] = {name: getattr(change, field) for name, change in found.items()}
    return pd.DataFrame(values | moved, pd.Index(MEASURES, name="measure"), dtype=float).dropna(how="all")


def differences(first: RunOrFolder, second: RunOrFolder) -> Differences:
    before, after = Run.load(first), Run.load(second)
    pairs, _ = pair_stories(_shared_stories([before, after]), after)
    return Differences(
        len(pairs),
        paired_changes(pairs, after.provenance.seed),
        [(name, failure) for name, (old, new) in pairs.items() for failure in old.failures_not_in(new)],
        [(name, failure) for name, (old, new) in pairs.items() for failure in new.failures_not_in(old)],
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


def cite(story: str, failure: Failure) -> str:
    query = f", query {failure.query}" if failure.query else ""
    return f"story {story}{query}, memory {failure.memory}"


def _shared_stories(runs: list[Run]) -> Run:
    """The first run, with only those of its stories that every other has."""
    shared = runs[0]
    for run in runs[1:]:
        paired = {id(story) for story, _ in pair_stories(shared, run)[0].values()}
        kept = {name: story for name, story in shared.stories.items() if id(story) in paired}
        shared = shared.model_copy(update={"stories": kept})
    if not shared.stories:
        raise InvalidInputError("the runs have no story in common")
    return shared
