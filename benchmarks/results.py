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


class Sizes(BaseModel, frozen=True):
    small: int = 1_000
    medium: int = 10_000
    large: int = 100_000
    owners: int = 10_000
    rounds: int = 8
    stories: int = 30
    fill_seconds: int = 330
    """For each peer and size. The peers are filled at the same time."""


QUICK = Sizes(small=40, medium=80, large=200, owners=20, rounds=1, stories=1, fill_seconds=30)


class Part(BaseModel):
    commit: str = ""
    seconds: float = 0
    error: str | None = None
    timings: dict[str, list[float]] = {}
    """Each call's milliseconds."""
    figures: dict[str, float] = {}
    notes: list[str] = []
    section: str = ""
    """Markdown of its own, in place of the tables."""
    raw: dict[str, Any] = {}
    """The numbers behind that."""


class Results(BaseModel):
    format: Literal[1] = 1
    machine: str
    sizes: Sizes
    parts: dict[str, Part] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError:
            raise InvalidInputError(f"{path} does not hold benchmark results of format 1; run all parts") from None

    def value(self, name: str) -> float | None:
        """A figure, or the median of a timing; None if it was not measured."""
        for part in self.parts.values():
            if name in part.figures:
                return part.figures[name]
            if part.timings.get(name):
                return float(np.median(part.timings[name]))
        return None
