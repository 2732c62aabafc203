"""Unrelated memories that pad an owner, to show whether a threshold holds in a large store."""

import random

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.sets.built_in import BUILT_IN

MAX_DISTRACTORS = 100_000


def distractors(count: int, seed: int) -> list[str]:
    """The built-in notes in a seeded order; past their number, pairs of them."""
    if not 0 <= count <= MAX_DISTRACTORS:
        raise InvalidInputError(f"distractors must number from 0 to {MAX_DISTRACTORS:,}, not {count:,}")
    notes = (BUILT_IN / "distractors" / "notes.txt").read_text("utf-8").splitlines() if count else []
    generator = random.Random(seed)
    generator.shuffle(notes)
    texts = dict.fromkeys(notes[:count])
    while len(texts) < count:
        texts[" ".join(generator.sample(notes, 2))] = None
    return list(texts)
