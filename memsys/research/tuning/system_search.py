"""Search any system's parameters: play each round of trials fold by fold, and drop those that cannot win."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memsys.core.errors import MemsysError
from memsys.core.progress import progress
from memsys.core.records import Floats
from memsys.harness.cases.model import Story
from memsys.harness.replay.versions import value_version
from memsys.harness.scoring.measures import count_table, ratio
from memsys.harness.systems.parameters import Accepted, Params
from memsys.research.tuning.choice import CONSTRAINTS, FOLDS, OBJECTIVES, TRACKED, Standings, check_countable, f1
from memsys.research.tuning.drawing import Draw, Drawer, Space
from memsys.research.tuning.results import TrialState
from memsys.research.tuning.sweep import Result, Sweep
from memsys.research.tuning.tally import Tally

Play = Callable[[Sequence[Sweep]], Iterable[tuple[Sweep, list[Result]]]]

# A trial is held against the median only with this much to go on.
_FEWEST_RIVALS, _FEWEST_STORIES = 4, 8


@dataclass(eq=False, repr=False)
class Attempt:
    draw: Draw
    params: Params
    counts: Floats
    """By fold, measure, and numerator or denominator."""
    state: TrialState = "complete"
    error: str | None = None

    @cached_property
    def key(self) -> str:
        return _key(self.params)

    @property
    def rates(self) -> Floats:
        return np.nan_to_num(ratio(self.counts.sum(axis=0)))


class SystemSearch:
    def __init__(
        self,
        stories: Sequence[Story],
        start: Params,
        accepted: Accepted,
        limits: dict[str, float],
        play: Play,
        tally: Tally,
    ) -> None:
        ordered = sorted(stories, key=lambda story: story.hash)
        self._folds = [ordered[fold::FOLDS] for fold in range(min(FOLDS, len(ordered)))]
        self._accepted, self._limits, self._play, self._tally = accepted, limits, play, tally
        self.start = self._attempt({}, start)
        self.trials: list[Attempt] = []

    def run(self, space: Space, trials: int, seed: int, *, prune: bool) -> None:
        drawer = Drawer(space, self._accepted.at_open, seed)
        for draws in drawer.rounds(trials):
            values = ({name: one.value(draw[name]) for name, one in space.items()} for draw in draws)
            new = [self._attempt(draw, {**self.start.params, **own}) for draw, own in zip(draws, values, strict=True)]
            if not self.trials:
                # With the start, which may share their writes. Until it is measured there is nothing to prune by.
                self._measure([self.start, *new], range(len(self._folds)))
                check_countable(self.start.counts, self._limits)
            else:
                self._race(new, prune=prune)
            self.trials += new
            for one in (one for one in new if one.state != "failed"):
                excess = dict(zip(CONSTRAINTS, self.standings([one]).excess()[1].tolist(), strict=True))
                drawer.tell(one.draw, float(f1(one.rates)), excess)

    @property
    def complete(self) -> list[Attempt]:
        return [one for one in self.trials if one.state == "complete"]

    def standings(self, trials: Sequence[Attempt]) -> Standings:
        return Standings(np.array([one.counts for one in (self.start, *trials)]), self._limits)

    def _attempt(self, draw: Draw, params: Params) -> Attempt:
        return Attempt(draw, params, np.zeros((len(self._folds), len(TRACKED), 2)))

    def _race(self, trials: list[Attempt], *, prune: bool) -> None:
        for fold in range(len(self._folds)):
            for one in trials if prune and fold else ():
                if one.state == "complete" and (self._breaks_a_limit(one) or self._trails(one, fold)):
                    one.state = "pruned"
            self._measure([one for one in trials if one.state == "complete"], [fold])

    def _breaks_a_limit(self, trial: Attempt) -> bool:
        """It has too many faults already, even if no story that is left adds one."""
        at_best = trial.counts.copy()
        at_best[..., 1] = self.start.counts[..., 1]
        return not Standings(np.array([self.start.counts, at_best]), self._limits).feasible()[1]

    def _trails(self, trial: Attempt, folds: int) -> bool:
        """On the folds so far, it is under the median of the feasible trials."""
        standings = self.standings([*self.complete, trial])
        scores, is_rival = f1(standings.rates(slice(folds))), standings.feasible()[:-1]
        is_early = is_rival.sum() < _FEWEST_RIVALS or sum(map(len, self._folds[:folds])) < _FEWEST_STORIES
        return not is_early and bool(scores[-1] < np.median(scores[:-1][is_rival]))

    def _measure(self, trials: Sequence[Attempt], folds: Iterable[int]) -> None:
        stories = [(fold, story) for fold in folds for story in self._folds[fold]]
        sweeps, errors = self._sweeps(trials, [story for _, story in stories]), dict[str, dict[str, str]]()
        played = self._play([sweep for sweep, _ in sweeps.values()])
        for sweep, results in progress(played, f"tuning, from trial {len(self.trials)}", total=len(sweeps)):
            for key, result in zip(sweeps[id(sweep)][1], results, strict=True):
                if not isinstance(result, str):
                    self._tally.add(key, sweep.story.hash, np.vstack([count_table([result], name) for name in TRACKED]))
                elif key == self.start.key:
                    raise MemsysError(f"the system fails before any tuning: story {sweep.name}, {result}")
                else:
                    errors.setdefault(key, {})[sweep.name] = f"story {sweep.name}, {result}"
        for one in trials:
            if one.key in errors:
                one.state, one.error = "failed", min(errors[one.key].values())
            for fold, story in stories:
                if (counts := self._tally.get(one.key, story.hash)) is not None:
                    one.counts[fold] += counts
        if self.start in trials and not self.start.counts[:, OBJECTIVES.index("coverage"), 1].any():
            raise MemsysError("no query of the train split lists a relevant memory, so there is nothing to tune for")

    def _sweeps(self, trials: Sequence[Attempt], stories: Sequence[Story]) -> dict[int, tuple[Sweep, list[str]]]:
        """What is yet to be played, by id, with the keys of its settings."""
        openings, recallings = dict[str, Params](), defaultdict[str, dict[str, Params]](dict)
        for one in trials:
            opening, recalling = self._accepted.split(one.params)
            openings[_key(opening)], recallings[_key(opening)][one.key] = opening, recalling
        sweeps = {}
        for name, settings in recallings.items():
            for story in stories:
                if left := [key for key in settings if self._tally.get(key, story.hash) is None]:
                    sweep = Sweep(story, openings[name], [settings[key] for key in left])
                    sweeps[id(sweep)] = sweep, left
        return sweeps


def _key(params: Params) -> str:
    """A value that cannot be hashed, such as an open client, is known by its identity."""
    return " ".join(f"{name}={value_version(params[name]) or id(params[name])}" for name in sorted(params))
