"""Count what the engine would do on some stories with another config."""

from collections.abc import Sequence

from memsys.core.records import Hit
from memsys.engine import Candidates, Config
from memsys.harness.cases.model import Story
from memsys.harness.replay.attribution.matcher import Matcher
from memsys.harness.replay.calls import Ask, Recalled
from memsys.harness.replay.player import Replay
from memsys.harness.scoring.judge import Judge
from memsys.harness.scoring.measures import Totals
from memsys.models.cache import OutputCache
from memsys.research.recording import Recording, record


class Scorer:
    """Stories are replayed again only if the write thresholds differ."""

    def __init__(self, stories: Sequence[Story], start: Config, cache: OutputCache, *, rankings: bool) -> None:
        """Without `rankings`, the ranking measures are not to be read, and the others come much sooner."""
        self._start, self._cache = start, cache
        replays = [Replay(story) for story in sorted(stories, key=lambda story: story.hash)]
        self.recordings = record(replays, start, cache)
        for recording in () if rankings else self.recordings:
            _drop_harmless_calls(recording)

    def __call__(self, config: Config) -> list[Totals]:
        if config.write == self._start.write:
            return [one.totals(config.recall) for one in self.recordings]
        return [Recording(Replay(one.story), config, self._cache).totals(config.recall) for one in self.recordings]


def _drop_harmless_calls(recording: Recording) -> None:
    """A ranking or an echo can add only a leak or a stale memory. With none among its candidates, no weight matters."""
    matcher, judge = Matcher(recording.truth), Judge(recording.truth)

    def can_fail(ask: Ask, found: Candidates) -> bool:
        hits = tuple(matcher.match(Hit.of(record, 0.0, (), {}), ask) for record in found.records)
        return bool(judge.assess(Recalled(ask, hits)).failures)

    recording.calls = [
        (ask, found) for ask, found in recording.calls if ask.purpose in ("answer", "lost") or can_fail(ask, found)
    ]
