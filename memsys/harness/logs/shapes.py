"""Find the messages in a row of a table or a JSON value, under the many names that logs give their parts."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.formats.rows import Header, Row
from memsys.text.normalise import fold

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_NAMES: dict[str, list[str]] = {part: names.split() for part, names in _WORDS["names"].items()}
_ROLES: dict[str, str] = {word: role for role, words in _WORDS["roles"].items() for word in words.split()}
_TEXT_PARTS = ("text", "input_text", "output_text", "message")
_REASONING = re.compile(r"(?s)\A\s*<think>.*?</think>")


@dataclass(frozen=True, slots=True)
class Entry:
    """A message as its record gives it."""

    role: str = ""
    text: str = ""
    user: str = ""
    session: str = ""
    time: Row | None = None
    """One cell, which can be read only when the whole file has shown the order of day and month."""


def _is_header(columns: set[str]) -> bool:
    keys = set(map(_key, columns))

    def has(*parts: str) -> bool:
        return any(keys.intersection(_NAMES[part]) for part in parts)

    is_pair = has("request") and has("reply")
    return is_pair or (has("text") and has("role", "kind", "sender", "user")) or ("messages" in keys and len(keys) > 1)


HEADER = Header("'role' (or 'sender') and 'text', or 'prompt' and 'response'", _is_header, repeats=False)


def records_in(value: Any, place: str) -> Iterator[list[Entry]]:
    """Each message that stands alone, or each conversation. A record that holds no message gives an empty list."""
    if not isinstance(value, list):
        yield from _records(value, place, Entry())
    elif all(isinstance(one, Mapping) and _Fields(one, place).is_bare_message for one in value):
        yield list(_entries(value, place, Entry()))
    else:
        for number, one in enumerate(value, 1):
            yield from records_in(one, f"{place}, item {number}")


class _Fields:
    def __init__(self, record: Mapping[str, Any], place: str) -> None:
        self._place, self._cells = place, dict[str, tuple[str, Any]]()
        layers = [record]
        for layer in layers:
            for name, value in layer.items():
                if isinstance(value, Mapping) and _key(name) in _NAMES["wrapper"]:
                    layers.append(value)
                elif value not in (None, "", []):
                    self._cells.setdefault(_key(name), (name, value))

    def get(self, key: str) -> Any:
        return self._cells.get(key, ("", None))[1]

    def named(self, part: str) -> list[tuple[str, Any]]:
        return [self._cells[key] for key in _NAMES[part] if key in self._cells]

    @property
    def is_bare_message(self) -> bool:
        return self.role() is not None and not self.name("session") and not self.name("user") and not self.listed()

    def name(self, part: str) -> str:
        return next(filter(None, (_name(value) for _, value in self.named(part))), "")

    def role(self) -> str | None:
        for column, value in self.named("role"):
            if (role := _ROLES.get(_key(_name(value)))) is None:
                problem = "it is none of user, assistant, system and tool; a column of people's names is 'sender'"
                raise Row(self._place, {}).error(column, problem)
            return role
        given = (value for part in ("kind", "sender") for _, value in self.named(part))
        return next(filter(None, (_ROLES.get(_key(_name(value))) for value in given)), None)

    def listed(self) -> list[Any]:
        if isinstance(tree := self.get("mapping"), Mapping):
            return _branch(tree, self.get("currentnode"))
        lists = (_decoded(value) for _, value in self.named("listed"))
        return next((one for one in lists if isinstance(one, list) and one and isinstance(one[0], Mapping)), [])

    def context(self, outer: Entry) -> Entry:
        user, session = self.name("user") or outer.user, self.name("session") or outer.session
        return Entry(user=user, session=session, time=self._time() or outer.time)

    def message(self, outer: Entry) -> Entry | None:
        text = next(filter(None, (_text(value) for _, value in self.named("text"))), "")
        entry, role = replace(self.context(outer), text=text), self.role()
        if self.get("recipient") not in (None, "all"):  # ChatGPT's call of a tool
            return replace(entry, role="other")
        if role:
            return replace(entry, role=role)
        if text and (sender := self.name("sender")):
            return replace(entry, role="user", user=f"{entry.user}/{sender}")
        if text and (user := self.name("user")):
            return replace(entry, role=_ROLES.get(_key(user), "user"))
        return None

    def _time(self) -> Row | None:
        cells = self.named("moment")[:1] or self.named("day")[:1] + self.named("clock")[:1]
        if not cells:
            return None
        return Row(self._place, {cells[0][0]: cells[0][1] if len(cells) == 1 else f"{cells[0][1]} {cells[1][1]}"})


def _records(record: Any, place: str, outer: Entry) -> Iterator[list[Entry]]:
    if not isinstance(record, Mapping):
        raise InvalidInputError(f"{place}: it must be a JSON object, or a list of them")
    fields = _Fields(record, place)
    listed, shared = fields.listed(), fields.context(outer)
    if listed and _Fields(listed[0], place).listed() and not _Fields(listed[0], place).named("reply"):
        for one in listed:
            yield from _records(one, place, shared)
    elif listed:
        yield [*_entries(listed, place, shared), *_said("assistant", fields.named("reply")[:1], shared)]
    else:
        yield list(_entries([record], place, outer))


def _entries(records: Iterable[Any], place: str, outer: Entry) -> Iterator[Entry]:
    for fields in (_Fields(record, place) for record in records if isinstance(record, Mapping)):
        request, reply = fields.named("request")[:1], fields.named("reply")[:1]
        # A column `user` holds the request only where no other does.
        is_text = bool(request) and _key(request[0][0]) == "user"
        if reply and fields.role() is None:
            said = fields.named("text")[:1] if is_text or not request else []
            shared = fields.context(outer)
            if is_text and not said:
                shared = replace(shared, user=_name(fields.get("userid")) or outer.user)
            yield from _said("user", said or request, shared)
            yield from _said("assistant", reply, shared)
        elif message := fields.message(outer):
            yield message
        elif not is_text:
            yield from _said("user", request, fields.context(outer))


def _said(role: str, cells: list[tuple[str, Any]], shared: Entry) -> Iterator[Entry]:
    for name, value in cells:
        is_choice = _key(name) == "choices" and isinstance(value, list)
        yield replace(shared, role=role, text=_text(value[0] if is_choice else value))


def _branch(tree: Mapping[str, Any], leaf: Any) -> list[Any]:
    """ChatGPT's export keeps every edit and retry. This is the branch that the person last saw."""
    nodes, id = dict(tree), leaf or next(reversed(list(tree)), None)
    branch = []
    while isinstance(id, str) and isinstance(node := nodes.pop(id, None), Mapping):
        branch.append(node.get("message"))
        id = node.get("parent")
    return [message for message in reversed(branch) if message]


def _text(content: Any) -> str:
    """Without images, files, calls of tools and reasoning."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, Mapping):
        inner = (content[name] for name in ("text", "parts", "content", "message") if content.get(name))
        return _text(next(inner, None)) if content.get("type", "text") in _TEXT_PARTS else ""
    return "" if content is None else _REASONING.sub("", str(content))


def _name(value: Any) -> str:
    if isinstance(value, Mapping):
        value = value.get("id") or value.get("uuid") or value.get("name")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or isinstance(value, list) else str(value).strip().removesuffix(".0")


def _decoded(cell: Any) -> Any:
    """A table holds a list of messages as JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(cell, str) and re.match(r'\s*\[\s*\{[^\0]*"role"', cell):
            return json.loads(cell)
    return cell


@lru_cache(1024)
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))
