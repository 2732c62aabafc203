"""Systems that return what they were told in other words."""

import json
import re
from collections import defaultdict
from dataclasses import replace

from helpers import ROOT

from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.systems.baselines import Bm25

_WORDS = {
    "i": "the user",
    "my": "their",
    "we": "the team",
    "live": "resides",
    "chose": "picked",
    "called": "named",
    "take": "rides",
    "drink": "has",
    "moved": "relocated",
    "main": "primary",
    "always": "invariably",
    "epilepsy": "a seizure disorder",
    "diagnosed": "found to be living",
    "deals.example.com": "one deals site",
    "eu": "a pessoa",
    "meu": "seu",
    "minha": "sua",
    "tenho": "possui",
    "我": "用户",
}


def reword(text):
    """By rule, for a text that has no written rewording."""
    words = re.sub(r"[a-z]+(?:\.[a-z]+)*|我", lambda word: _WORDS.get(word[0], word[0]), text.lower())
    return f"Recorded that {words.rstrip('.。!')}, it seems"


class Reworded:
    """Wraps a system. Its hits keep none of their ids, and few of their words."""

    def __init__(self, system, reword=reword):
        self._system, self._reword = system, reword

    def __getattr__(self, name):
        if name == "context":
            raise AttributeError(name)
        return getattr(self._system, name)

    def recall(self, query, scope, **options):
        return [{"text": self._reword(hit.text)} for hit in self._system.recall(query, scope, **options)]


def rewordings(split, *styles):
    """The stories that have rewordings in these styles, each with its texts by the writes that they stand for."""
    lines = (ROOT / "datasets" / "rewordings" / f"{split}.jsonl").read_text("utf-8").splitlines()
    tables = defaultdict(dict)
    for row in map(json.loads, lines):
        if row["style"] in styles:
            tables[row["case"]][tuple(row["of"])] = row["texts"]
    return [(story, tables[story.name]) for story in load_dataset("stories").stories if story.name in tables]


class Rewriting(Bm25):
    """A sound keyword memory, whose hits are split, merged and reworded as a table says.

    `mode` is `truth` for the same hits in the words of their writes, `sources` to cite them, or `bare`.
    """

    def __init__(self, story, table, mode, refused=()):
        super().__init__()
        self._table, self._mode, self._refused = table, mode, refused
        self._steps, self._step_of = iter([step for step in story.steps if step.is_memory]), {}

    def _add(self, note):
        outcome = super()._add(note)
        step = next(self._steps, None)
        if step and step.label in self._refused:
            del self.notes[outcome.id]
            return replace(outcome, id=None)
        self._step_of[outcome.id] = step and step.id
        return outcome

    def recall(self, query, scope, **options):
        found = {self._step_of[note.id] or note.text: note for note in super().recall(query, scope, **options)}
        merged = {id: ids for ids in self._table if len(ids) > 1 and found.keys() >= set(ids) for id in ids}
        hits = []
        for ids in dict.fromkeys(merged.get(id, (id,)) for id in found):
            original = " ".join(found[id].text for id in ids)
            for text in self._table.get(ids, [original]):
                sources = [found[id].id for id in ids] if self._mode != "bare" else []
                hits.append({"text": original if self._mode == "truth" else text, "source_ids": sources})
        return hits[: options["k"]]
