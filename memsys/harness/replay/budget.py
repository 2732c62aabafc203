"""How much of what a system returns reaches the agent, so that systems are compared at the same cost."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.harness.replay.calls import ANSWER_K
from memsys.harness.systems.replies import Found
from memsys.text.tokens import count_tokens


@dataclass(frozen=True)
class Budget:
    k: int = ANSWER_K
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        if not checks.count("k", self.k, checks.MAX_K):
            raise InvalidInputError("k must be 1 or more")
        if self.max_tokens is not None and not checks.count("max_tokens", self.max_tokens):
            raise InvalidInputError("max_tokens must be 1 or more")

    def __str__(self) -> str:
        return f"k={self.k}" + (f", max_tokens={self.max_tokens}" if self.max_tokens else "")

    def fitting(self, hits: Sequence[Found]) -> Sequence[Found]:
        """Whole hits, up to the first that does not fit."""
        if self.max_tokens is None:
            return hits
        return hits[: bisect_right(list(accumulate(count_tokens(hit.text) for hit in hits)), self.max_tokens)]


DEFAULT_BUDGET = Budget()
