"""All that decides how a story is played, in a form that another process can be given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from memsys.engine import Config
from memsys.harness.cases.distractors import distractors
from memsys.harness.cases.model import Story
from memsys.harness.replay.budget import DEFAULT_BUDGET, Budget
from memsys.harness.replay.calls import Transcript
from memsys.harness.replay.player import Depth, Replay
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.parameters import WithRecallParams, hide_secrets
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
    budget: Budget = DEFAULT_BUDGET
    params: dict[str, Any] = Field(default={}, repr=False)

    @contextmanager
    def started(self, cache: OutputCache) -> Iterator[tuple[Running, Callable[[Story], Playback]]]:
        """The running system, and the function that plays a story on it."""
        unrelated = distractors(self.padding, self.seed)
        depth: Depth = "invented" if self.probes else "rankings"
        hide_secrets(self.params)
        with running_system(self.system, self.config, cache, database=self.database, timeout=self.timeout) as running:
            accepted = running.accepts(self.params)
            accepted.check(self.params)
            opening, recalling = accepted.split(self.params)

            def open_memory(folder: Path) -> object:
                system = running.open(folder, **opening)
                return WithRecallParams(system, recalling) if recalling else system

            def play(story: Story) -> Playback:
                replay = Replay(story, unrelated, up_to=depth, cache=cache, budget=self.budget)
                return Playback(replay.run(open_memory), running.model_keys)

            yield running, play
