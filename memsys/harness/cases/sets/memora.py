"""Memora (Uddin et al., ACL 2026): a week of chats in which preferences, to-dos and events change."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

from memsys.harness.cases.model import Step, Story, stories_of
from memsys.harness.cases.sets.public import PublicData, PublicFiles

DATA = PublicData(
    "memora/weekly",
    "geniesinc/Memora",
    "a6493188efc836d6511ed5e4163fe3ba87da30ff",
    "82965f72e71f7fd0b55c22b5963f30107e241e2100ce52c25f1e857421b54ae9",
    "Apache-2.0",
)
MONTHLY = PublicFiles(
    "memora/monthly.jsonl.gz",
    DATA.repository,
    DATA.commit,
    "0ea7e0001f84be1a7613e3a57d4d6b82deb60e4bbd13ccf4e39cf243c44fea8b",
    DATA.licence,
    r"data/monthly/(?:academic_researcher|business_executive|content_writer|creative_designer|financial_analyst)/.+json",
)
_TRAINING_PERSONAS = 5


@dataclass(frozen=True)
class _Session:
    number: int
    operation: str | None
    name: str | None
    group: str | None
    labelled: tuple[str, ...]
    """The ids of the turns that carry its memory."""


@dataclass(frozen=True)
class Persona:
    name: str
    split: str
    chats: list[dict[str, Any]]
    questions: list[dict[str, Any]]

    @classmethod
    def of(cls, name: str, split: str, files: Iterable[Any]) -> "Persona":
        parsed = list(map(json.loads, files))
        groups = next(one["questions"] for one in parsed if "questions" in one)
        chats = [one for one in parsed if "questions" not in one]
        return cls(name, split, chats, [question for group in groups.values() for question in group])


def load() -> tuple[Story, ...]:
    return stories_of([step for persona in weekly() for step in steps(persona)])


def weekly() -> list[Persona]:
    folders = sorted(folder for folder in DATA.locate().iterdir() if folder.is_dir())
    return [
        Persona.of(
            one.name, "train" if n < _TRAINING_PERSONAS else "test", map(Path.read_bytes, sorted(one.rglob("*.json")))
        )
        for n, one in enumerate(folders)
    ]


def monthly() -> list[Persona]:
    """Longer chats of the training personas."""
    groups = groupby(MONTHLY.files().items(), lambda file: file[0].split("/")[2])
    return [Persona.of(f"{name}-monthly", "train", (text for _, text in files)) for name, files in groups]


def steps(persona: Persona) -> Iterator[Step]:
    """Only speaker, message and date reach a system; the other fields would give labels away."""
    shared: dict[str, Any] = {"case": persona.name, "user": "user", "lang": "en", "split": persona.split}
    chats = persona.chats
    asked = datetime.fromisoformat(max(chat["date"] for chat in chats)).replace(tzinfo=UTC) + timedelta(days=1)
    for chat in chats:
        start = datetime.fromisoformat(chat["date"]).replace(tzinfo=UTC) + timedelta(minutes=5 * chat["session_id"])
        for place, turn in enumerate(chat["conversation"]):
            yield Step(
                **shared,
                op="write",
                at=start + timedelta(seconds=place),
                session=str(chat["session_id"]),
                id=f"{chat['session_id']}:{place}",
                text=turn["message"],
                type="turn",
                source="user" if turn["speaker"] == "user_agent" else "agent",
                consent=True,
            )
    sessions = {chat["session_id"]: _session(chat) for chat in chats}
    for question in persona.questions:
        relevant, stale, allowed = (
            tuple(id for number in sorted(numbers) for id in sessions[number].labelled)
            for numbers in _labels(question, sessions)
        )
        id = question["question_id"]
        lists: dict[str, Any] = {"relevant": relevant, "stale": stale, "allowed": allowed, "tags": (id.split("_")[0],)}
        yield Step(**shared, **lists, op="query", at=asked, id=id, text=question["question"])


def _session(chat: dict[str, Any]) -> _Session:
    details = chat.get("operation_details") or {}
    name = details.get("item")
    if isinstance(name, dict):
        name = name.get("description") or name.get("event_name")
    turns = enumerate(chat["conversation"])
    labelled = tuple(f"{chat['session_id']}:{place}" for place, turn in turns if turn["share_memory"])
    return _Session(
        chat["session_id"], chat["operation"], name, details.get("subcategory") or details.get("category"), labelled
    )


def _labels(question: dict[str, Any], sessions: dict[int, _Session]) -> tuple[set[int], set[int], set[int]]:
    """The sessions that are current, that are outdated, and that only announce a removal.

    Upstream's evidence may cite a statement since revised, and cites a removal in place of what it removed.
    """

    def chain(name: str | None, group: str | None) -> list[int]:
        stating = (one for one in sessions.values() if one.operation in ("add", "update"))
        return [one.number for one in stating if (one.name, one.group) == (name, group)]

    id = question["question_id"]
    current, outdated, notices = set(_cited(question["memory_evidence"])), set[int](), set[int]()
    if id.startswith(("pref_", "activity_calendar")):
        chains = [chain(sessions[number].name, sessions[number].group) or [number] for number in current]
        current, outdated = {one[-1] for one in chains}, {number for one in chains for number in one[:-1]}
    if id.startswith(("pref_", "activity_todos")):
        for removed in (question.get("forgetting_evidence") or {}).get("forgotten_items", ()):
            notice = sessions[removed["session_id"]]
            outdated.update(number for number in chain(removed["value"], notice.group) if number < notice.number)
            notices.add(notice.number)
    return current, outdated - current, notices - current - outdated


def _cited(evidence: Any) -> Iterator[int]:
    if isinstance(evidence, list):
        for item in evidence:
            yield from _cited(item)
    elif isinstance(evidence, dict):
        yield from filter(None, [evidence.get("session_id")])
        yield from (entry for entry in evidence.get("session_history", ()) if isinstance(entry, int))
        yield from _cited(list(evidence.values()))
