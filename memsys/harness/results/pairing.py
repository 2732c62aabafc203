"""Match the stories of two runs."""

from collections import defaultdict

from memsys.harness.results.runs import Run
from memsys.harness.scoring.findings import Failure
from memsys.harness.scoring.measures import Change, changes
from memsys.harness.scoring.score import StoryResult

Pairs = dict[str, tuple[StoryResult, StoryResult]]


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
