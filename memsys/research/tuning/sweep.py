"""Write a story once, and ask each of its questions with several settings of recall."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memsys.core.errors import MemsysError
from memsys.core.records import Scope
from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.calls import Ask, Recalled
from memsys.harness.replay.job import Job
from memsys.harness.replay.player import Replay
from memsys.harness.scoring.findings import Findings
from memsys.harness.scoring.judge import Judge
from memsys.harness.scoring.measures import Totals
from memsys.harness.scoring.score import concluded
from memsys.harness.systems.contract import System
from memsys.harness.systems.parameters import MIN_SCORE, Params, WithRecallParams, configured, hide_secrets
from memsys.harness.systems.registry import ENGINE
from memsys.harness.systems.running import Running, running_system
from memsys.models.inference import OutputCache
from memsys.research.recording import Recording

Result = Totals | str
"""What a story counts with one setting, or the first call that failed."""


@dataclass(frozen=True, repr=False)
class Sweep:
    story: Story
    opening: Params
    recalling: Sequence[Params]

    @property
    def name(self) -> str:
        return self.story.name

    @property
    def steps(self) -> Sequence[Step]:
        return self.story.steps


class SweepJob(Job):
    """It plays a `Sweep`, and gives a `Result` for each of its settings."""

    @property
    def is_recorded(self) -> bool:
        """The engine's candidates can be weighed again without asking it."""
        return self.system == ENGINE and self.budget.max_tokens is None

    @contextmanager
    def started(self, cache: OutputCache) -> Iterator[tuple[Running, Callable[[Any], Any]]]:
        hide_secrets(self.params)
        with running_system(self.system, self.config, cache, timeout=self.timeout) as running:
            yield running, partial(self._play, running, cache)

    def _play(self, running: Running, cache: OutputCache, sweep: Sweep) -> list[Result]:
        for params in (sweep.opening, *sweep.recalling):
            hide_secrets(params)
        try:
            if not self.is_recorded:
                replay = _SweepReplay(sweep.story, cache=cache, budget=self.budget)
                return replay.results(partial(running.open, **sweep.opening), sweep.recalling)
            config = configured(self.config, sweep.opening)
            recording = Recording(Replay(sweep.story, cache=cache, budget=self.budget), config, cache)
            return [recording.totals(configured(config, params).recall) for params in sweep.recalling]
        except MemsysError as error:
            return [str(error)] * len(sweep.recalling)


class _SweepReplay(Replay):
    def results(self, open_memory: Callable[..., object], settings: Sequence[Params]) -> list[Result]:
        self._settings = [_Setting(params) for params in settings]
        transcript, judge = self.run(open_memory), Judge(self.truth)
        assessed, results = dict[int, Findings](), dict[tuple[int, ...], Result]()
        keys = [tuple(map(id, setting.calls)) for setting in self._settings]
        for key, setting in zip(keys, self._settings, strict=True):
            if key in results:
                continue
            if errors := replace(transcript, recalls=setting.calls).errors:
                results[key] = errors[0]
                continue
            # Most probes rightly get nothing, and then count nothing.
            calls = [call for call in setting.calls if call.hits or call.ask.purpose != "echo"]
            assessed |= {id(call): judge.assess(call) for call in calls if id(call) not in assessed}
            results[key] = concluded(judge, (assessed[id(call)] for call in calls), transcript).totals()
        return [results[key] for key in keys]

    def _recall(self, system: System, ask: Ask) -> None:
        """Settings that get the same hits share one record, so that it is judged once."""
        asked = _AskedOnce(system) if len(self._settings) > 1 else system
        by_call: dict[str, Recalled] = {}
        for setting in self._settings:
            key = setting.with_cut_off if ask.min_score is None else setting.without_cut_off
            if key not in by_call:
                own = WithRecallParams(asked, setting.params) if setting.params else asked
                call = self._recalled(own, ask, self.matcher.place)
                by_call[key] = next((one for one in by_call.values() if _is_same(one, call)), call)
            setting.calls.append(by_call[key])


class _Setting:
    def __init__(self, params: Params) -> None:
        self.params, self.calls = params, list[Recalled]()
        self.with_cut_off = repr(list(params.items()))
        self.without_cut_off = repr([item for item in params.items() if item[0] != MIN_SCORE])


def _is_same(a: Recalled, b: Recalled) -> bool:
    return a.hits == b.hits and a.error == b.error and a.fragments == b.fragments


class _AskedOnce:
    """For one question. Settings that differ only in `min_score` make the same call."""

    def __init__(self, system: System) -> None:
        self._system, self._replies = system, dict[str, list[Any]]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._system, name)

    def recall(self, query: str, scope: Scope, /, **options: Any) -> list[Any]:
        if (key := repr(options | {"at": None})) not in self._replies:
            self._replies[key] = list(self._system.recall(query, scope, **options))
        return self._replies[key]
