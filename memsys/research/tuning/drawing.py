"""Which settings of a space to try, in rounds. The trials of a round that open a memory alike share its writes."""

import math
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle, product

import numpy as np
import optuna
from scipy.stats import qmc

from memsys.research.tuning.space_file import Parameter

Draw = dict[str, float]
Space = Mapping[str, Parameter]

# Fixed, so that the number of workers changes no result.
_WRITINGS_PER_ROUND, _TRIALS_PER_WRITING = 4, 4
_EVEN_ROUNDS = 2


class Drawer:
    def __init__(self, space: Space, at_open: Collection[str], seed: int) -> None:
        self._space, self._seed = space, seed
        self._opening = {name: one for name, one in space.items() if name in at_open}
        self._recalling = {name: one for name, one in space.items() if name not in at_open}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._history = optuna.create_study(direction="maximize")

    def rounds(self, trials: int) -> Iterator[list[Draw]]:
        """Each round is drawn when it is asked for, from what has been told by then."""
        if _size(self._space) <= trials:
            openings = _grid(self._opening)
            for first in range(0, len(openings), _WRITINGS_PER_ROUND):
                some = openings[first : first + _WRITINGS_PER_ROUND]
                yield [opening | recalling for opening in some for recalling in _grid(self._recalling)]
        elif self._recalling and _size(self._opening) <= max(1, trials // _TRIALS_PER_WRITING):
            # So few ways to write that each is written once, and all trials must be known by then.
            openings = _grid(self._opening)
            recallings = self._spread(self._recalling, trials)
            yield [opening | recallings[n // len(openings)] for n, opening in zip(range(trials), cycle(openings))]
        else:
            yield from self._learning(trials)

    def tell(self, draw: Draw, score: float, excess: Mapping[str, float]) -> None:
        distributions = {name: one.distribution for name, one in self._space.items()}
        self._history.add_trial(
            optuna.trial.create_trial(
                params=draw, distributions=dict(distributions), value=score, constraints=dict(excess)
            )
        )

    def _learning(self, trials: int) -> Iterator[list[Draw]]:
        sharing = _TRIALS_PER_WRITING if self._recalling else 1
        size = _WRITINGS_PER_ROUND * sharing
        even = _EVEN_ROUNDS * size
        openings, recallings = self._spread(self._opening, even), self._spread(self._recalling, even)
        for first in range(0, trials, size):
            draws: list[Draw] = []
            for number in range(first, min(first + size, trials)):
                if number < even:
                    draws.append(openings[number // sharing] | recallings[number])
                else:
                    draws.append(
                        self._promising(number, {name: draws[-1][name] for name in self._opening if number % sharing})
                    )
            yield draws

    def _promising(self, number: int, fixed: Draw) -> Draw:
        seed = int(np.random.default_rng([self._seed, number]).integers(2**31))
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, multivariate=True, constant_liar=False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self._history.sampler = optuna.samplers.PartialFixedSampler(fixed, sampler)
        draft = self._history.ask({name: one.distribution for name, one in self._space.items()})
        self._history.tell(draft, state=optuna.trial.TrialState.FAIL)
        return dict(draft.params)

    def _spread(self, space: Space, count: int) -> Sequence[Draw]:
        """Evenly, and so that a longer list begins with a shorter one."""
        shares = qmc.Halton(max(1, len(space)), seed=self._seed).random(count).tolist()
        return [{name: one.at(row[place]) for place, (name, one) in enumerate(space.items())} for row in shares]


def _size(space: Space) -> float:
    return math.prod(one.size for one in space.values())


def _grid(space: Space) -> list[Draw]:
    values = ([one.nth(place) for place in range(int(one.size))] for one in space.values())
    return [dict(zip(space, row, strict=True)) for row in product(*values)]
