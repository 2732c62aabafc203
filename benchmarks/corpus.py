"""Seeded memories and queries in English, Portuguese and Chinese, from the train data."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from memsys.core.records import Scope
from memsys.harness.cases.distractors import distractors
from memsys.harness.cases.sets.built_in import read_table
from memsys.text.tokens import language

OWNER = Scope(org="bench", user="ana", project="work")
"""Half of the memories are this project's, and half are shared, so that it sees them all."""
NOW = datetime(2026, 6, 1, tzinfo=UTC)
DAYS = 600
_TYPES = {"fact": 65, "preference": 30, "decision": 5}
_DATED_SHARE = 0.1
_DATES = {
    "en": ("Last week: ", "Back in March: ", "Yesterday: ", "In 2025: "),
    "pt": ("Na semana passada: ", "Em março: ", "Ontem: ", "Em 2025: "),
    "zh": ("上周，", "三月份，", "昨天，", "2025年，"),
}


@dataclass(frozen=True)
class Corpus:
    memories: list[str]
    """A store of any size takes the first ones."""
    queries: list[str]
    """The first ones are about the first memories: a query with no answer would spare the reranker its work."""
    unseen: list[str]
    """Texts that are in no store, to be written."""


def corpus(size: int, unseen: int, seed: int = 0) -> Corpus:
    generator = random.Random(seed)
    steps = [*read_table("stories", "train"), *read_table("examples", "queries")]
    cases = sorted({step["case"] for step in steps})
    place = dict(zip(cases, generator.sample(range(len(cases)), len(cases)), strict=True))
    steps.sort(key=lambda step: place[step["case"]])
    needs = read_table("examples", "needs")

    told = [step["text"] for step in steps if step["op"] == "write" and step.get("label") == "keep"]
    others = sorted({*_examples(), *(row["memory"] for row in needs)} - {*told})
    generator.shuffle(others)
    held_back, written = others[:unseen], list(dict.fromkeys([*told, *others[unseen:]]))

    asked = [step["text"] for step in steps if step["op"] == "query"] + [row["query"] for row in needs]
    queries = [
        generator.choice(_DATES[language(text)]) + text if generator.random() < _DATED_SHARE else text
        for text in dict.fromkeys(asked)
    ]
    return Corpus(_extended(written, size, generator), queries, held_back)


def as_import(texts: Sequence[str]) -> str:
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


def _examples() -> list[str]:
    return [
        *distractors(1_000, seed=0),
        *(row["text"] for row in read_table("examples", "texts") if row["label"] == "keep"),
        *(row["text"] for row in read_table("examples", "attributes")),
        *(row["old"] for row in read_table("examples", "pairs")),
        *(row["new"] for row in read_table("examples", "pairs") if row["relation"] != "duplicate"),
    ]


def _extended(texts: list[str], size: int, generator: random.Random) -> list[str]:
    """Past the written texts, two short ones of a language are joined. Any two memories share at most one."""
    by_language: dict[str, list[str]] = {}
    for text in texts:
        by_language.setdefault(language(text), []).append(text)
    short = [sorted(group, key=len)[: len(group) // 2] for group in by_language.values()]
    memories = dict.fromkeys(texts[:size])
    while len(memories) < size:
        [group] = generator.choices(short, list(map(len, short)))
        memories[" ".join(sorted(generator.sample(group, 2), key=lambda text: (len(text), text)))] = None
    return list(memories)
