"""What a query calls for, as opposed to what it resembles: "book a table" calls for a diet."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memsys.core.records import Vectors
from memsys.engine.fitted import files


@dataclass(frozen=True)
class Association:
    """A linear map from a query's vector to how the memory that it needs differs from the average memory."""

    embedder: str
    weights: Vectors
    bias: Vectors
    average: Vectors

    def direction(self, query: Vectors) -> Vectors:
        return self.weights @ query + self.bias

    def save(self, path: Path) -> None:
        arrays = {"weights": self.weights, "bias": self.bias, "average": self.average}
        files.save(path, {"embedder": self.embedder}, arrays)


@lru_cache(maxsize=4)
def association(folder: str | None) -> Association:
    about, arrays = files.read(folder, "association")
    return Association(about["embedder"], **arrays)
