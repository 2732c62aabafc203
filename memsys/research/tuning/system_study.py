"""A study of any system, over a space that the user gives."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tomli_w

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.files import write_text
from memsys.core.progress import progress, warn
from memsys.harness.cases.model import Dataset, Story
from memsys.harness.replay.versions import system_version
from memsys.harness.replay.workers.workers import Workers
from memsys.harness.scoring.measures import Change, Totals
from memsys.harness.systems.parameters import Accepted, Params, configured, described, plain, shown
from memsys.harness.systems.registry import ENGINE, EXTRACTION
from memsys.harness.systems.running import Running, shown_name
from memsys.models.cache import OutputCache
from memsys.research.recording import replay_key
from memsys.research.tuning.choice import TRACKED, f1
from memsys.research.tuning.conclusion import choose, describe, gains, held_out_stories, importances
from memsys.research.tuning.drawing import Space
from memsys.research.tuning.results import BEST_FILE, Study, Trial
from memsys.research.tuning.storage import alone_in
from memsys.research.tuning.sweep import Sweep, SweepJob
from memsys.research.tuning.system_search import Play, SystemSearch
from memsys.research.tuning.tally import Tally


@dataclass(frozen=True)
class SystemStudy:
    job: SweepJob
    space: Space
    trials: int
    limits: dict[str, float]
    prune: bool
    workers: Workers | None

    def run(self, dataset: Dataset, cache: OutputCache, folder: Path) -> Study:
        train = dataset.select("train")
        folder.mkdir(parents=True, exist_ok=True)
        with alone_in(folder), self._started(cache) as (running, accepted, start, play):
            code = system_version(self.job.system, running.files, self.job.params)
            conditions = {"code": code, "budget": str(self.job.budget), "config": self.job.config.to_toml()}
            tally = Tally(folder, conditions | {"about": str(running.about)} if code else None)
            search = SystemSearch(train.stories, start, accepted, self.limits, play, tally)
            search.run(self.space, self.trials, self.job.seed, prune=self.prune)
            _report_failures(search)
            complete, standings = search.complete, search.standings(search.complete)
            place, conclusion = choose(standings)
            best = [search.start, *complete][place]
            write_text(folder / BEST_FILE, _as_toml(best.params))
            test = self._test(held_out_stories(dataset), [start, best.params], accepted, play) if place else {}
        feasible = [one for one, fits in zip(complete, standings.feasible()[1:], strict=True) if fits]
        front = [complete[place - 1] for place in standings.front() if place]
        return Study(
            study=folder.resolve().name,
            system=shown_name(self.job.system),
            params=shown(best.params),
            dataset=dataset.name,
            dataset_hash=train.hash,
            seed=self.job.seed,
            conclusion=f"{conclusion} {describe(test)}" if place else conclusion,
            start=dict(zip(TRACKED, search.start.rates.tolist(), strict=True)),
            chosen=search.trials.index(best) if place else None,
            held_out_gain=standings.held_out_gain(),
            test=test,
            importances=importances([one.draw for one in complete], f1(standings.rates()[1:])) if complete else {},
            trials=[
                Trial(
                    number=number,
                    parameters=shown({name: one.params[name] for name in self.space}),
                    measures={} if one.error else dict(zip(TRACKED, one.rates.tolist(), strict=True)),
                    feasible=one in feasible,
                    on_front=one in front,
                    state=one.state,
                    error=one.error,
                )
                for number, one in enumerate(search.trials)
            ],
        )

    @contextmanager
    def _started(self, cache: OutputCache) -> Iterator[tuple[Running, Accepted, Params, Play]]:
        """The system, what it takes, the parameters that trials are held against, and what plays the sweeps."""
        with ExitStack() as stack:
            running, play = stack.enter_context(self.job.started(cache))
            middle = {name: one.value(one.at(0 if one.choices else 0.5)) for name, one in self.space.items()}
            accepted = self._accepted(running, middle | self.job.params)
            start = {name: value for name, value in middle.items() if name in accepted.required} | self.job.params
            if self.workers:
                stack.close()
                yield running, accepted, start, stack.enter_context(self.workers.started(self.job, running.files or ()))
            else:
                yield running, accepted, start, lambda sweeps: ((sweep, play(sweep)) for sweep in sweeps)

    def _accepted(self, running: Running, params: Params) -> Accepted:
        accepted = running.accepts(params)
        accepted.check(params)
        if self.job.system not in (ENGINE, EXTRACTION):
            return accepted
        config, at_recall = configured(self.job.config, self.job.params), []
        for name, one in self.space.items():
            values = one.choices or [one.value(one.at(share)) for share in (0, np.nextafter(1, 0))]
            keys = {replay_key(configured(config, {name: value})) for value in values}
            if self.job.is_recorded and keys == {replay_key(config)}:
                at_recall.append(name)
        return replace(accepted, at_open=[name for name in params if name not in at_recall], at_recall=at_recall)

    def _test(self, stories: Sequence[Story], sides: list[Params], accepted: Accepted, play: Play) -> dict[str, Change]:
        """Each side has memories of its own, in case being asked changes one."""
        splits = [accepted.split(params) for params in sides]
        sweeps = [Sweep(story, opening, [recalling]) for opening, recalling in splits for story in stories]
        totals: dict[int, Totals] = {}
        for sweep, (result,) in progress(play(sweeps), "testing", total=len(sweeps)):
            if isinstance(result, str):
                raise MemsysError(f"{BEST_FILE} is written, but a call failed on test: story {sweep.name}, {result}")
            totals[id(sweep)] = result
        both = [totals[id(sweep)] for sweep in sweeps]
        return gains(both[: len(stories)], both[len(stories) :], self.job.seed) if stories else {}


def _report_failures(search: SystemSearch) -> None:
    if failed := [one for one in search.trials if one.error]:
        first = f"First, with {described(failed[0].params)}: {failed[0].error}"
        if len(failed) == len(search.trials):
            raise InvalidInputError(f"every trial failed. {first}")
        warn(f"{len(failed)} trials failed, and cannot win. {first}")


def _as_toml(params: Params) -> str:
    """The file is logged and shared, so it leaves out a secret, and TOML cannot hold an object."""
    safe, notes, kept = shown(params), [], {}
    for name, value in plain(params).items():
        try:
            tomli_w.dumps({name: params[name]})
        except TypeError:
            value = None
        if value is not None and safe[name] == value:
            kept[name] = params[name]
        else:
            notes.append(f"# Give {name} yourself: it is a secret, or no TOML value.\n")
    return "".join(notes) + tomli_w.dumps({"params": kept})
