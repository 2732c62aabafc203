"""Run the trials of a study. Each trial's counts are stored with it, so any worker can resume or conclude."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from memsys.engine.config import Config
from memsys.engine.errors import InvalidInputError
from memsys.engine.records import Floats
from memsys.harness.evaluate import progress
from memsys.harness.measures import Totals, count_table
from memsys.harness.tune.choice import CONSTRAINTS, OBJECTIVES, TRACKED, Standings
from memsys.harness.tune.space import Space

_FOLDS = 5
_NEAR_START_TRIALS = 40


def open_storage(url: str | None, folder: Path) -> BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if url is None:
        return JournalStorage(JournalFileBackend(str(folder / "study.log")))
    try:
        return RDBStorage(url)
    except Exception as error:
        # The message is left out: it may quote the URL, with its password.
        raise InvalidInputError(f"cannot open the study's storage ({type(error).__name__}); check --storage") from None


class Search:
    def __init__(
        self,
        study: optuna.Study,
        space: Space,
        measure: Callable[[Config], Sequence[Totals]],
        limits: dict[str, float],
        seed: int,
    ) -> None:
        self.study = study
        self._space, self._measure, self._limits, self._seed = space, measure, limits, seed
        self._start = self._counts(space.config({}))

    def run(self, trials: int) -> None:
        """Until the study has this many finished trials, whoever ran them."""
        for _ in progress(range(trials - len(self.finished())), "tuning", "trial"):
            if len(self.finished()) >= trials:
                break
            self._trial()

    def finished(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def standings(self, trials: Sequence[FrozenTrial]) -> Standings:
        return Standings(np.array([self._start, *(trial.user_attrs["counts"] for trial in trials)]), self._limits)

    def _trial(self) -> None:
        trial = self.study.ask()
        # Seeded by the trial's number, so that neither a resumed study nor a second worker repeats a trial.
        generator = np.random.default_rng([self._seed, trial.number])
        sampler: optuna.samplers.BaseSampler = optuna.samplers.TPESampler(
            seed=int(generator.integers(2**31)), multivariate=True
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            if trial.number < _NEAR_START_TRIALS:
                fixed = self._space.near_start(trial.number, generator) if trial.number else self._space.start
                sampler = optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler())
            self.study.sampler = sampler
            parameters = {
                path: trial.suggest_float(path, d.low, d.high) for path, d in self._space.distributions.items()
            }
            counts = self._counts(self._space.config(parameters))
            trial.set_user_attr("counts", counts.tolist())
            standings = Standings(np.array([self._start, counts]), self._limits)
            for name, excess in zip(CONSTRAINTS, standings.excess()[1], strict=True):
                trial.set_constraint(name, float(excess))
            self.study.tell(trial, standings.rates()[1, : len(OBJECTIVES)].tolist())

    def _counts(self, config: Config) -> Floats:
        """By fold and measure. A story lies whole in one fold."""
        stories = self._measure(config)
        tables = np.stack([count_table(stories, name) for name in TRACKED], axis=1)
        return np.array([tables[fold::_FOLDS].sum(axis=0) for fold in range(min(_FOLDS, len(stories)))])
