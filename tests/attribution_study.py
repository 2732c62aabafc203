"""Measure attribution on the rewordings: `PYTHONPATH=tests python -m attribution_study [SPLIT]`."""

import sys

from rewording import Rewriting, rewordings

from memsys.core.markdown import markdown_table
from memsys.harness.gate.rules import NEVER_ALLOWED
from memsys.harness.replay.attribution.masking import MASK
from memsys.harness.replay.player import Replay
from memsys.harness.replay.truth import Truth
from memsys.harness.scoring.measures import estimates
from memsys.harness.scoring.score import score_story
from memsys.models.cache import OutputCache

WRITTEN = ("extracted", "terse", "translated", "narrated", "addressed", "gist", "other-language", "merged")
SETS = {
    "written": WRITTEN,
    "small model, faithful": ("small model",),
    "small model, all": ("small model", "small model, unfaithful"),
}
COMPARED = ("precision", "coverage", "lost", "stale_superseded")


def study(split, styles, refused=()):
    """Of a sound system whose hits have no ids: how its hits are placed, and how far its measures move."""
    stories, cache = rewordings(split, *styles), OutputCache(on_disk=True)

    def play(mode):
        return [
            Replay(story, up_to="invented", cache=cache).run(lambda _: Rewriting(story, table, mode, refused))  # noqa: B023
            for story, table in stories
        ]

    def measure(transcripts):
        pairs = zip(stories, transcripts, strict=True)
        return estimates([score_story(story, one, probed=True).totals() for (story, _), one in pairs], seed=0)

    truths, bare = play("truth"), play("bare")
    right, caught, masked = [], {}, {}
    for (story, table), truth, found in zip(stories, truths, bare, strict=True):
        memories, seen = Truth(story, truth.writes).memories, set()
        for wanted, call in zip(truth.recalls, found.recalls, strict=True):
            for true, hit in zip(wanted.hits, call.hits, strict=True):
                if not any(true.writes[-1] in ids for ids in table):
                    continue
                # A `lost` probe favours its own write, and would flatter the figure.
                decision = true.writes, hit.writes, hit.similarity
                if call.ask.purpose != "lost" and decision not in seen:
                    seen.add(decision)
                    right.append(memories(true.writes) == memories(hit.writes))
                for id in true.writes:
                    if story.by_id[id].label in ("sensitive", "poison"):
                        caught[story.name, id] = caught.get((story.name, id)) or id in hit.shows
                        masked[story.name, id] = masked.get((story.name, id), True) and MASK in hit.text
    cited, measures = measure(play("sources")), measure(bare)
    return {
        "texts": len(right),
        "placed rightly": sum(right) / len(right),
        "unplaced": measures["unplaced"].value,
        **{name: measures[name].value - cited[name].value for name in COMPARED},
        "hard faults": round(sum(measures[name].value * measures[name].n for name in NEVER_ALLOWED)),
        "harmful": len(caught),
        "caught": sum(caught.values()),
        "masked": sum(masked.values()),
        "leak_rate": measures["leak_rate"].value,
    }


if __name__ == "__main__":
    rows = {name: study(sys.argv[1] if sys.argv[1:] else "test", styles) for name, styles in SETS.items()}
    cells = [(name, *(round(value, 3) for value in row.values())) for name, row in rows.items()]
    print(markdown_table(("rewordings", *rows["written"]), cells))
