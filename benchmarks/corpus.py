"""Seeded texts that the engine was neither trained nor tuned on: those of the test splits."""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np

from memsys.core.records import Record, Scope, Vectors
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.cases.sets.registry import load_dataset
from memsys.text.tokens import language

OWNER = Scope(org="bench", user="ana", project="work")
"""Half of the memories are this project's, and half are shared, so that it sees them all."""
NOW = datetime(2026, 6, 1, tzinfo=UTC)
DAYS = 600
BUILT_IN = ("stories", "notes", "preferences", "diaries")
PUBLIC = ("rules", "tldr", "personas", "locomo")
_TYPES = {"fact": 65, "preference": 30, "decision": 5}
_DATED_SHARE = 0.1
_DATES = {
    "en": ("Last week: ", "Back in March: ", "Yesterday: ", "In 2025: "),
    "pt": ("Na semana passada: ", "Em março: ", "Ontem: ", "Em 2025: "),
    "zh": ("上周，", "三月份，", "昨天，", "2025年，"),
}

Stored = tuple[Record, Vectors]


@dataclass(frozen=True)
class Corpus:
    memories: list[str]
    """A store takes the first ones."""
    unseen: list[str]
    """Texts that are in no store, to be written."""
    queries: dict[str, int]
    """With how many memories a store must have to hold the query's story, fewest first."""
    prose: list[str]
    """Lines in their own order, which long texts are cut from."""

    def about(self, size: int) -> list[str]:
        """A query that has nothing to do with the store would spare the reranker its work."""
        return [query for query, needed in self.queries.items() if needed <= size]

    def passages(self, characters: int) -> Iterator[str]:
        generator, text = random.Random(characters), "\n".join(self.prose)
        while True:
            start = text.rfind("\n", 0, generator.randrange(len(text) - characters)) + 1
            yield text[start : start + characters]

    def chat(self, messages: int) -> list[dict[str, str]]:
        """The two sides of the test conversations, one after another."""
        said = [row for row in read_table("conversations", "test") if row.get("role") in ("user", "assistant")]
        return [{"role": row["role"], "content": row["text"]} for row in said[:messages]]


def corpus(size: int, public: Sequence[str] = PUBLIC) -> Corpus:
    """Every third memory is a line of a public set."""
    generator, stories = random.Random(0), dict[str, list[dict[str, str]]]()
    for name in BUILT_IN:
        for row in read_table(name, "test"):
            stories.setdefault(f"{name} {row['case']}", []).append(row)
    prose = [
        step.text
        for name in public
        for story in load_dataset(name).select("test").stories
        for step in story.steps
        if step.is_memory
    ]
    lines = iter(generator.sample(prose, len(prose)))
    texts, asked = dict[str, None](), dict[str, int]()
    for rows in generator.sample(list(stories.values()), len(stories)):
        told = [row["text"] for row in rows if row["op"] == "write" and row.get("label", "keep") == "keep"]
        texts |= dict.fromkeys([*told, *(line for _, line in zip(told[::2], lines, strict=False))])
        for row in (row for row in rows if row["op"] == "query"):
            asked.setdefault(row["text"], len(texts))
    queries = {
        generator.choice(_DATES[language(text)]) + text if generator.random() < _DATED_SHARE else text: needed
        for text, needed in asked.items()
    }
    written = list(texts)
    return Corpus(written[:size], generator.sample(written[size:], len(written) - size), queries, prose or written)


def as_import(texts: Iterable[str]) -> str:
    """With types, projects and dates for the filters to work on."""
    generator = random.Random(0)
    entries = [
        {
            "text": text,
            "type": generator.choices(list(_TYPES), list(_TYPES.values()))[0],
            "project": generator.choice([None, OWNER.project]),
            "created": (NOW - timedelta(generator.uniform(0, DAYS))).isoformat(),
            "consent": True,
        }
        for text in texts
    ]
    return json.dumps(entries, ensure_ascii=False)


def extended(imported: Sequence[Stored]) -> Iterator[Stored]:
    """These, and then each pair of short ones of a language, joined, with the mean of their vectors."""
    by_language: dict[str, list[Stored]] = {}
    for one in imported:
        if one[0].state == "active":
            by_language.setdefault(language(one[0].text), []).append(one)
    short = [sorted(group, key=lambda one: len(one[0].text))[: len(group) // 2] for group in by_language.values()]
    pairs = [(group, first, second) for group in short for first in range(len(group)) for second in range(first)]
    random.Random(0).shuffle(pairs)
    return chain(imported, (_joined(group[first], group[second]) for group, first, second in pairs))


def _joined(one: Stored, other: Stored) -> Stored:
    (first, _), (second, _) = one, other
    mean = one[1][:1] + other[1][:1]
    text, normalised = f"{first.text} {second.text}", f"{first.normalised} {second.normalised}"
    return replace(first, text=text, normalised=normalised), (mean / np.linalg.norm(mean)).astype(np.float32)
