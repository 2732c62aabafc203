"""The labelled conversations of the train split, and the memories that each should leave."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from memsys.harness.cases.model import Step, Story
from memsys.harness.cases.sets.built_in import read_table
from memsys.models.tasks import Message
from memsys.research.training.examples.corpus import is_held_out
from memsys.text.statements import with_correction, with_question, with_referent


@dataclass(frozen=True)
class Turn:
    """A message of the user."""

    text: str
    earlier: list[Message]
    session: str
    at: datetime
    spans: list[dict[str, Any]]


@dataclass(frozen=True)
class Conversation:
    name: str
    kind: str
    lang: str
    turns: list[Turn] = field(default_factory=list)
    memories: dict[str, str] = field(default_factory=dict)
    """By the id of its span, with the context that it needs."""
    probes: list[dict[str, Any]] = field(default_factory=list)

    def spans(self) -> Iterator[tuple[int, dict[str, Any], str]]:
        """Each with the number of its turn, and its words."""
        for number, turn in enumerate(self.turns):
            yield from ((number, span, turn.text[span["start"] : span["end"]]) for span in turn.spans)

    def story(self) -> Story:
        """Its memories as writes, and its probes as queries."""
        shared: dict[str, Any] = {"case": self.name, "user": "u"}
        ended = [
            id for _, span, _ in self.spans() for key in ("forgets", "fixes", "supersedes") for id in span.get(key, ())
        ]
        writes = [
            Step(**shared, op="write", at=self.turns[number].at, id=span["id"], text=self.memories[span["id"]])
            for number, span, _ in self.spans()
            if "id" in span
        ]
        queries = [
            Step(
                **shared,
                op="query",
                at=probe["at"],
                id=probe["id"],
                text=probe["text"],
                relevant=lists["relevant"],
                allowed=(*lists["allowed"], *ended),
            )
            for probe in self.probes
            for lists in [json.loads(probe["spans"])]
        ]
        return Story(self.name, (*writes, *queries))


@cache
def conversations(*, held_out: bool = False) -> list[Conversation]:
    groups = groupby(read_table("conversations", "train"), itemgetter("case"))
    return [_read(name, list(rows)) for name, rows in groups if is_held_out(name, 14) == held_out]


def _read(name: str, rows: list[dict[str, Any]]) -> Conversation:
    found = Conversation(
        name, rows[0]["tags"][0], rows[0]["lang"], probes=[row for row in rows if row["op"] == "query"]
    )
    for session, messages in groupby((row for row in rows if row["op"] == "message"), itemgetter("session")):
        earlier: list[Message] = []
        for row in messages:
            if row["role"] == "user":
                spans = json.loads(row.get("spans", "[]"))
                found.turns.append(Turn(row["text"], list(earlier), session, datetime.fromisoformat(row["at"]), spans))
            earlier.append((row["role"], row["text"]))
    for number, span, text in found.spans():
        if span.get("answer") and found.turns[number].earlier:
            text = with_question(text, found.turns[number].earlier[-1][1])
        if "about" in span:
            text = with_referent(text, span["about"])
        if "wrong" in span and "fixes" in span:
            text = with_correction(found.memories[span["fixes"][0]], span["wrong"], text)
        if "id" in span:
            found.memories[span["id"]] = text
    return found
