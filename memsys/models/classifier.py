"""Ask the trained cross-encoders. The student reads everything, and the teacher decides what that cannot dismiss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memsys.core.records import Floats, Vectors
from memsys.models.inference import Models
from memsys.models.spec import AdaptedSpec
from memsys.models.tasks import HEADS, PAIR_HEADS, Pair

_COLUMN = {head: column for column, head in enumerate(HEADS)}


@dataclass(frozen=True, slots=True)
class Prediction:
    """For one pair, as `Network.classify` gives it."""

    rows: Vectors

    def chance(self, head: str) -> float:
        """For a head of tokens, the highest."""
        return float(
            _chances(self.rows[0, _COLUMN[head]]) if head in PAIR_HEADS else self.by_token(head).max(initial=0)
        )

    def by_token(self, head: str) -> Floats:
        return _chances(self.rows[1:, _COLUMN[head]])

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Of each token, in the pair's second text."""
        return [(start, end) for start, end in self.rows[1:, -2:].astype(int).tolist()]


class Classifier:
    def __init__(self, models: Models, student: AdaptedSpec, teacher: AdaptedSpec | None, floor: float) -> None:
        self._models, self._student, self._teacher, self._floor = models, student, teacher, floor

    def predict(self, pairs: Sequence[Pair], heads: Sequence[str], *, int8: bool = False) -> list[Prediction]:
        """With `int8`, the teacher is twice as quick, but a close call may go the other way on another CPU."""
        by_token = not set(heads) <= set(PAIR_HEADS)
        found = list(map(Prediction, self._models.classify(pairs, self._student, int8=True, by_token=by_token)))
        if self._teacher:
            open_ = [n for n, one in enumerate(found) if max(map(one.chance, heads)) >= self._floor]
            asked = [pairs[number] for number in open_]
            decided = self._models.classify(asked, self._teacher, int8=int8, by_token=by_token)
            for number, rows in zip(open_, decided, strict=True):
                found[number] = Prediction(rows)
        return found

    def relevance(self, pairs: Sequence[Pair]) -> Floats:
        """The teacher's logits, with no first reading by the student."""
        outputs = self._models.classify(pairs, self._teacher or self._student, int8=True, by_token=False)
        return np.array([rows[0, _COLUMN["relevant"]] for rows in outputs], np.float64)


def _chances(logits: Vectors) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2))
