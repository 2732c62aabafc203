"""All that decides how a story is played, in a form that another process can be given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import BaseModel, Field

from memsys.engine import Config
from memsys.harness.cases.distractors import distractors
from memsys.harness.cases.model import Story
from memsys.harness.replay.calls import Transcript
from memsys.harness.replay.player import Replay
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.running import Running, running_system
from memsys.models.inference import OutputCache


@dataclass(frozen=True)
class Playback:
    transcript: Transcript
    models: dict[str, str]
    """Those that the system has used so far, by role."""


class Job(BaseModel):
    system: str | Factory
    config: Config = Field(repr=False)
    database: str | None = Field(repr=False)
    timeout: float
    padding: int
    seed: int
    probes: bool
    repeat: int = 1

    @contextmanager
    def started(self, cache: OutputCache) -> Iterator[tuple[Running, Callable[[Story], Playback]]]:
        """The running system, and the function that plays a story on it."""
        unrelated = distractors(self.padding, self.seed)
        with running_system(self.system, self.config, cache, database=self.database, timeout=self.timeout) as running:

            def play(story: Story) -> Playback:
                replay = Replay(story, unrelated, up_to="invented" if self.probes else "rankings", cache=cache)
                return Playback(replay.run(running.open), running.model_keys)

            yield running, play
