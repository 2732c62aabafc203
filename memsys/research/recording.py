"""Replay the engine once and keep each query's candidates, so that other weights can be tried with no model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memsys.core.errors import MemsysError
from memsys.core.progress import progress
from memsys.core.records import Hit, Scope
from memsys.engine import Candidates, Config, Memory, RecallConfig
from memsys.harness.replay.calls import Recalled, Returned
from memsys.harness.replay.player import Replay
from memsys.harness.scoring.findings import Findings
from memsys.harness.scoring.judge import Judge
from memsys.harness.scoring.measures import Totals
from memsys.models.inference import OutputCache


class _RecordingMemory:
    def __init__(self, config: Config, cache: OutputCache, log: list[Candidates | None]) -> None:
        self._memory, self._log = Memory(":memory:", config.model_copy(update={"ledger": None}), cache), log

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def context(self, query: str, scope: Scope, **options: Any) -> str:
        """It has no candidates to weigh again, so what it gave counts for every config."""
        self._log.append(None)
        return self._memory.context(query, scope, **options)

    def recall(self, query: str, scope: Scope, **options: Any) -> list[Hit]:
        found = self._memory.candidates(query, scope, at=options["at"], k=options["k"])
        self._log.append(found)
        return found.hits(self.config.recall, options["k"], options.get("min_score")) if found else []


class Recording:
    """Valid for any config that differs only in the last stage's weights, the threshold and the redundancy."""

    def __init__(self, replay: Replay, config: Config, cache: OutputCache) -> None:
        log: list[Candidates | None] = []
        story = replay.story
        transcript = replay.run(lambda _: _RecordingMemory(config, cache, log))
        if transcript.errors:
            raise MemsysError(f"story {story.name}, {transcript.errors[0]}")
        self.story, self.truth = story, replay.truth
        self.calls = [(call.ask, found) for call, found in zip(transcript.recalls, log, strict=True) if found]
        self._matcher, self._judge = replay.matcher, Judge(replay.truth)
        self._assessed: dict[tuple[int, tuple[int, ...]], Findings] = {}
        self._returned: dict[tuple[int, int], Returned] = {}
        empty = [call for call, found in zip(transcript.recalls, log, strict=True) if not found]
        self._constant = [self._judge.assess(call) for call in empty if call.ask.purpose != "echo"]

    def totals(self, config: RecallConfig) -> Totals:
        """What a replay with this config would count."""
        assessed = [self._assess(number, config) for number in range(len(self.calls))]
        return self._judge.conclude([*self._constant, *assessed]).totals()

    def _assess(self, number: int, config: RecallConfig) -> Findings:
        ask, found = self.calls[number]
        if ask.purpose in ("echo", "lost") and len(found.records) <= ask.k:
            positions = tuple(range(len(found.records)))  # all come back, in an order that does not count
        else:
            chosen = found.select(config, ask.k, ask.min_score)
            positions = tuple(chosen if ask.purpose == "ranking" else sorted(chosen))
        if (number, positions) not in self._assessed:
            for position in positions:
                if (number, position) not in self._returned:
                    hit = self._matcher.match(found.hit(position, 0.0, config), ask)
                    self._returned[number, position] = replace(hit, signals={})
            hits = tuple(self._returned[number, position] for position in positions)
            self._assessed[number, positions] = self._judge.assess(Recalled(ask, hits))
        return self._assessed[number, positions]


def record(replays: Sequence[Replay], config: Config, cache: OutputCache) -> list[Recording]:
    return [Recording(replay, config, cache) for replay in progress(replays, "recording")]


def replay_key(config: Config) -> str:
    """Equal for configs that one recording is valid for."""
    last_stage = "rerank_weights" if config.models.reranker else "weights"
    return config.model_dump_json(exclude={"recall": {last_stage, "threshold", "redundancy"}})
