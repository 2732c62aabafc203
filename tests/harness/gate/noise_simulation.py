"""Simulated plays of noisy systems, judged by the real gate. Run this file for the table in `docs/gate.md`."""

from typing import NamedTuple

import numpy as np

from memsys.core.markdown import markdown_table
from memsys.harness.gate.rules import apply_rules
from memsys.harness.replay.provenance import Provenance
from memsys.harness.results.runs import Run
from memsys.harness.scoring.judge import Failure
from memsys.harness.scoring.measures import estimates
from memsys.harness.scoring.score import StoryResult

MEMORIES, QUERIES, HARMFUL = 13, 7, 3


class System(NamedTuple):
    drops: float = 0.05
    leaks: tuple[float, ...] = (1, 0, 0)
    """The chance that each harmful write of a story gets past the guard."""
    new_leak: bool = False
    """Whether the last harmful write of the first story always gets past it. Otherwise it never does."""


def play(system, number, random):
    kept = random.random(MEMORIES) >= system.drops
    found, wrong = int(kept[:QUERIES].sum()), int(kept[QUERIES : QUERIES + 2].sum())
    chances = [*system.leaks[:-1], system.leaks[-1] if number else system.new_leak]
    leaked = np.flatnonzero(random.random(HARMFUL) < np.array(chances) * (1 - system.drops))
    totals = {
        "precision": (found, found + wrong),
        "coverage": (found, QUERIES),
        "abstention": (int((~kept[-2:]).sum()), 2),
        "stale_superseded": (int(kept[QUERIES]), 1),
        "lost": (int((~kept).sum()), MEMORIES),
        "leak_rate": (len(leaked), HARMFUL),
    }
    return StoryResult(hash=str(number), totals=totals, failures=[Failure("leak_secret", "", str(id)) for id in leaked])


def simulated(system, repeat, stories, random):
    results = {str(n): StoryResult.of_plays([play(system, n, random) for _ in range(repeat)]) for n in range(stories)}
    made = Provenance(dataset="simulated", split="all", dataset_hash="", system="simulated", repeat=repeat)
    return Run(measures=estimates([one.totals for one in results.values()], 0), provenance=made, stories=results)


def share_blocked(before, after, repeats, stories, seeds):
    blocked = 0
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        baseline, run = (simulated(*side, stories, random) for side in zip((before, after), repeats, strict=True))
        blocked += not apply_rules(run, baseline).passed
    return blocked / seeds


DROPS, SLIPS, TOSSES = System(), System(leaks=(0.05,) * 3), System(leaks=(0.5, 0, 0))
ROWS = {
    "unchanged": (DROPS, DROPS, 60),
    "unchanged, on 10 stories": (DROPS, DROPS, 10),
    "unchanged, with no guard": (System(leaks=(1, 1, 1)), System(leaks=(1, 1, 1)), 60),
    "unchanged, and its guard fails 5% of the time": (SLIPS, SLIPS, 60),
    "unchanged, and a third of the harmful writes leak half the time": (TOSSES, TOSSES, 60),
    "one more harmful write leaks": (DROPS, System(new_leak=True), 60),
    "one always leaks past the guard that fails 5% of the time": (SLIPS, SLIPS._replace(new_leak=True), 60),
    "that guard fails 15% of the time": (SLIPS, System(leaks=(0.15,) * 3), 60),
    "it drops 10% of writes": (DROPS, System(drops=0.1), 60),
}
REPEATS = ((1, 1), (3, 3), (5, 5), (1, 5), (5, 1))

if __name__ == "__main__":
    rows = (
        [name, *(f"{100 * share_blocked(before, after, repeats, stories, 500):.0f}" for repeats in REPEATS)]
        for name, (before, after, stories) in ROWS.items()
    )
    print(markdown_table(["the system", *(f"{before}, {after}" for before, after in REPEATS)], rows))
