"""The raw numbers of a run, by part and by name."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from memsys.core.errors import InvalidInputError

PLAIN, OURS = "sentence-transformers", "memsys' runtime"
RUNTIMES = PLAIN, OURS
"""What a peer's models can run on."""
NO_MODEL = "no model"
RERANKING = "hindsight"
RELEASED = "66bfd3e"
SHORT_BYTES = 32
LONG = 1_500
PAGE = "a page of the list"


class Sizes(BaseModel, frozen=True):
    few: int = 10
    small: int = 1_000
    imported: int = 3_000
    medium: int = 10_000
    large: int = 100_000
    owners: int = 10_000
    rounds: int = 5
    served: int = 80
    """How many recalls come before a process' peak memory is read."""
    messages: int = 20
    stories: int = 60
    fill_seconds: int = 120
    """The peers are filled at the same time."""


QUICK = Sizes(few=5, small=40, imported=80, medium=120, large=200, owners=20, rounds=1, served=4, messages=2, stories=1)


class Part(BaseModel):
    commit: str = ""
    seconds: float = 0
    error: str | None = None
    timings: dict[str, list[float]] = {}
    """Each call's milliseconds."""
    figures: dict[str, float] = {}
    notes: list[str] = []
    section: str = ""
    """Markdown of its own."""
    raw: dict[str, Any] = {}
    """What else the page needs, or the numbers behind the section."""


class Results(BaseModel):
    format: Literal[2] = 2
    machine: str
    sizes: Sizes
    revision: str = RELEASED
    """The earlier commit that some rows are set against."""
    parts: dict[str, Part] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError:
            raise InvalidInputError(f"{path} does not hold benchmark results of format 2; run all parts") from None

    def value(self, name: str) -> float | None:
        """A figure, or the median of a timing; None if it was not measured."""
        figures = (part.figures[name] for part in self.parts.values() if name in part.figures)
        return float(np.median(times)) if (times := self.times(name)) else next(figures, None)

    def times(self, name: str) -> list[float]:
        return [ms for part in self.parts.values() for ms in part.timings.get(name, ())]
