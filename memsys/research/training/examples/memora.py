"""What Memora's training personas state, and which of their turns say nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

from memsys.harness.cases.model import Story, stories_of
from memsys.harness.cases.sets import memora
from memsys.text.tokens import sentences

_LISTS = ("relevant", "stale", "allowed")
_PERSONAL = regex.compile(r"""(?i)\b(?:i|my|me)\b|\d|["“]""")


@cache
def personas() -> list[memora.Persona]:
    return [*(one for one in memora.weekly() if one.split == "train"), *memora.monthly()]


def statement(message: str) -> tuple[int, int]:
    """Only whole turns are labelled, so this is the stretch of one from its first to its last personal sentence."""
    parts = sentences(message)
    kept = [part for part in parts if _PERSONAL.search(part) and not part.endswith("?")] or parts
    return message.index(kept[0]), message.rindex(kept[-1]) + len(kept[-1])


def stories() -> Iterator[Story]:
    """With the statements in place of the turns, as extraction would leave them."""
    for persona in personas():
        shared = {
            f"{chat['session_id']}:{place}"
            for chat in persona.chats
            for place, turn in enumerate(chat["conversation"])
            if turn["share_memory"] and turn["speaker"] == "user_agent"
        }
        steps = [
            step.model_copy(update={"text": step.text[slice(*statement(step.text))], "type": "fact"})
            if step.op == "write"
            else step.model_copy(
                update={name: tuple(id for id in getattr(step, name) if id in shared) for name in _LISTS}
            )
            for step in memora.steps(persona)
            if step.op == "query" or step.id in shared
        ]
        yield from stories_of(steps)


@dataclass(frozen=True)
class Operation:
    text: str
    subject: str
    replaces: str | None


def operations(persona: memora.Persona) -> Iterator[Operation]:
    """The sessions that state one preference, task, goal or expense. Those about documents mix several."""
    for chat in persona.chats:
        details: dict[str, Any] = chat.get("operation_details") or {}
        said = [turn["message"] for turn in chat["conversation"] if turn["share_memory"]]
        if len(said) == 1 and details and "content_data" not in details:
            item, group = details.get("item"), details.get("subcategory") or details.get("category")
            name = (
                (item.get("description") or item.get("event_name") or chat["session_id"])
                if isinstance(item, dict)
                else item
            )
            subject = f"{group} {'' if chat.get('session_type') == 'goal' else name}"
            is_change = chat["operation"] != "add" or details.get("actual_operation") == "update"
            old = f"{group} {details['old_item']}" if "old_item" in details else subject
            yield Operation(said[0][slice(*statement(said[0]))], subject, old if is_change else None)
