"""The stories that examples are drawn from, and what every task does with their texts."""

import random
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import regex
from sklearn.feature_extraction.text import TfidfVectorizer

from memsys.core.records import Floats
from memsys.harness.cases.formats.steps import parse_stories
from memsys.harness.cases.formats.tables import read_rows
from memsys.harness.cases.model import Step, Story, digest
from memsys.harness.cases.sets.built_in import BUILT_IN, read_table
from memsys.harness.cases.sets.registry import load_dataset
from memsys.models.inference import Models
from memsys.text.normalise import flatten, fold

_FILES = (
    ("stories/train", "examples/queries"),
    *(("notes/train",), ("diaries/train",), ("preferences/train",), ("examples/stories",), ("examples/dialogues",)),
)
_PUNCTUATION = regex.compile(r"[,.!?;](?= |$)|[，。！？；]")


@cache
def written_stories() -> list[Story]:
    rows = ([row for name in names for row in read_rows(BUILT_IN / f"{name}.jsonl")] for names in _FILES)
    return [story for some in rows for story in parse_stories(some, "the training stories")]


def is_held_out(name: str, every: int = 7) -> bool:
    """The networks never see these, so that recall's weights can be fitted on their true errors."""
    return int(digest(name), 16) % every == 0


def training_stories() -> list[Story]:
    return [story for story in written_stories() if not is_held_out(story.name)]


@cache
def real_stories(name: str) -> list[Story]:
    """The train split of a public set, less any line that also stands in another split."""
    stories = load_dataset(name).stories
    unseen = {flatten(step.text) for story in stories if story.split != "train" for step in story.steps}
    kept = (Story(one.name, tuple(step for step in one.steps if flatten(step.text) not in unseen)) for one in stories)
    return [story for story in kept if story.steps]


def profile_notes() -> list[str]:
    """Short, plain facts."""
    rows = read_table("examples", "profiles")
    return [note for row in rows for notes in (*row["changes"], *row.get("sets", ())) for note in notes]


def memories(story: Story) -> list[Step]:
    return [step for step in story.steps if step.is_memory and step.label in ("keep", "duplicate")]


def linked(step: Step, column: str) -> list[str]:
    """The earlier writes that a training story names in a column such as `supersedes`."""
    return list(filter(None, step.extra.get(column, "").split("|")))


def closeness(texts: Sequence[str], others: Sequence[str], models: Models) -> Floats:
    """In meaning and in letters, which is how the engine finds the pairs that the networks then read."""
    vectors = np.stack([windows[0] for windows in models.embed([*texts, *others])])
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit_transform(
        [*texts, *others]
    )
    own, rest = slice(len(texts)), slice(len(texts), None)
    return np.asarray(vectors[own] @ vectors[rest].T + (letters[own] @ letters[rest].T).toarray())


def untidy(text: str, generator: random.Random, chance: float = 0.2) -> str:
    """Now and then as it would be typed in haste. Every character keeps its place."""
    if generator.random() >= chance:
        return text
    if generator.random() < 0.6:
        text = _PUNCTUATION.sub(" ", text)
    change = fold if generator.random() < 0.5 else str.lower
    return "".join(new if len(new := change(char)) == 1 else char for char in text)


def spans_of(part: str, text: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in regex.finditer(regex.escape(part), text))
