"""Run the trials of a study. Each is stored with its counts, so any worker can resume or conclude."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from memsys.core.progress import progress
from memsys.core.records import Floats
from memsys.engine import Config
from memsys.harness.scoring.measures import Totals, count_table
from memsys.research.tuning.choice import CONSTRAINTS, FOLDS, OBJECTIVES, TRACKED, Standings
from memsys.research.tuning.space import Space

_NEAR_START_TRIALS = 40


class Search:
    def __init__(
        self, space: Space, measure: Callable[[Config], Sequence[Totals]], limits: dict[str, float], seed: int
    ) -> None:
        self._space, self._measure, self._limits, self._seed = space, measure, limits, seed
        self.start = self._counts(space.config({}))
        self.finished: list[FrozenTrial] = []
        # The sampler reads a copy in memory. In storage, each parameter would be a write of its own.
        self._sampled = optuna.create_study(directions=["maximize"] * len(OBJECTIVES))

    def run(self, study: optuna.Study, worker: int, trials: int) -> None:
        """Until the study has this many, whoever ran them. Any beyond are left out, so all workers conclude alike.

        A trial is stored once, when it is finished, so a killed worker leaves nothing half done.
        """
        self._read(study, trials)
        for number in progress(range(len(self.finished), trials), "tuning", "trial"):
            if len(self.finished) == number:
                study.add_trial(self._trial(number, worker))
                self._read(study, trials)

    def standings(self) -> Standings:
        return Standings(np.array([self.start, *(trial.user_attrs["counts"] for trial in self.finished)]), self._limits)

    def _read(self, study: optuna.Study, trials: int) -> None:
        new = study.get_trials(deepcopy=False)[len(self.finished) : trials]
        self.finished += new
        self._sampled.add_trials(new)

    def _trial(self, number: int, worker: int) -> FrozenTrial:
        self._sampled.sampler = self._sampler(number, worker)
        draft = self._sampled.ask(dict(self._space.distributions))
        # It counts only once it has come back from storage, in its place among other workers' trials.
        self._sampled.tell(draft, state=TrialState.FAIL)
        counts = self._counts(self._space.config(draft.params))
        standings = Standings(np.array([self.start, counts]), self._limits)
        return optuna.trial.create_trial(
            params=draft.params,
            distributions=draft.distributions,
            values=standings.rates()[1, : len(OBJECTIVES)].tolist(),
            constraints=dict(zip(CONSTRAINTS, standings.excess()[1].tolist(), strict=True)),
            user_attrs={"counts": counts.tolist()},
        )

    def _sampler(self, number: int, worker: int) -> optuna.samplers.BaseSampler:
        """Seeded afresh, so that a resumed study goes on as it would have, and no two workers draw the same trial."""
        generator = np.random.default_rng([self._seed, number, worker])
        if number >= _NEAR_START_TRIALS:
            return optuna.samplers.TPESampler(
                seed=int(generator.integers(2**31)), multivariate=True, constant_liar=False
            )
        is_first = number == worker == 0
        fixed = self._space.start if is_first else self._space.near_start(number, generator)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            return optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler())

    def _counts(self, config: Config) -> Floats:
        """By fold and measure. A story lies whole in one fold."""
        stories = self._measure(config)
        tables = np.stack([count_table(stories, name) for name in TRACKED], axis=1)
        return np.array([tables[fold::FOLDS].sum(axis=0) for fold in range(min(FOLDS, len(stories)))])
