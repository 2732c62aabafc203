"""What a study may change, and how far."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution

from memsys.engine import Config
from memsys.research.recording import Recording

WRITE_THRESHOLDS = ("secret", "sensitive", "poison", "trivial", "duplicate", "supersede", "maybe_supersede", "conflict")
# A weight may move the log-odds by this much per standard deviation of its signal.
_REACH = 1.0


class Space:
    """Parameters are named by their path in the config, such as `recall.weights.notes.dense`."""

    def __init__(self, config: Config, recordings: Sequence[Recording], *, write: bool) -> None:
        self._config = config
        self.start: dict[str, float] = {}
        self.distributions: dict[str, FloatDistribution] = {}
        self._add("recall.threshold", config.recall.threshold, 0.02, 0.9)
        self._add("recall.redundancy", config.recall.redundancy, 0.8, 1.0)
        for name in WRITE_THRESHOLDS if write else ():
            self._add(f"write.{name}", getattr(config.write, name), 0.2, 0.98)
        self._add_weights(recordings)

    @property
    def ranges(self) -> dict[str, Sequence[float]]:
        return {path: (one.low, one.high) for path, one in self.distributions.items()}

    def adopt(self, ranges: Mapping[str, Sequence[float]]) -> None:
        self.distributions = {path: FloatDistribution(ranges[path][0], ranges[path][1]) for path in self.start}

    def config(self, parameters: Mapping[str, float]) -> Config:
        changes: dict[str, Any] = {}
        for path, value in parameters.items():
            *tables, key = path.split(".", 3)
            table = changes
            for name in tables:
                table = table.setdefault(name, {})
            table[key] = value if value == self.start[path] else round(value, 4)
        return self._config.replace(changes)

    def near_start(self, number: int, generator: np.random.Generator) -> dict[str, float]:
        """A trial that changes the threshold and a few others. Drawn from the whole space, few would be any good."""
        parameters = dict(self.start)
        varied = ["recall.threshold"]
        if number % 2:
            varied += map(str, generator.choice(list(parameters), min(3, len(parameters)), replace=False))
            # A researcher's own signal starts with no weight, so it is varied in every such trial.
            varied += [path for path in parameters if path.rpartition(".")[2] in self._config.recall.extra_signals]
        for path in varied:
            parameters[path] = float(generator.uniform(self.distributions[path].low, self.distributions[path].high))
        return parameters

    def _add_weights(self, recordings: Sequence[Recording]) -> None:
        """Only the last stage is searched: the first decides what the cross-encoder reads, which is cached."""
        stage = "rerank_weights" if self._config.models.reranker else "weights"
        tables = [
            table
            for recording in recordings
            for ask, found in recording.calls
            if ask.purpose == "answer" and (table := found.reranked if stage == "rerank_weights" else found.signals)
        ]
        if not tables:
            return
        values = np.vstack([table.values for table in tables])
        in_chat = np.concatenate([table.in_chat for table in tables])
        for kind, rows in (("notes", in_chat < 0.5), ("chats", in_chat >= 0.5)):
            weights = getattr(getattr(self._config.recall, stage), kind)
            for name, spread in zip(tables[0].names, values[rows].std(axis=0) if rows.any() else (), strict=False):
                if spread > 0.01:
                    weight, reach = weights.get(name, 0.0), _REACH / float(spread)
                    self._add(f"recall.{stage}.{kind}.{name}", weight, weight - reach, weight + reach)

    def _add(self, path: str, start: float, low: float, high: float) -> None:
        self.start[path] = start
        self.distributions[path] = FloatDistribution(min(low, start), max(high, start))
