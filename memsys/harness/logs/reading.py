"""Read a log into messages, each with its user and session, and each only once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.core.files import SQLITE_MARK, starts_with
from memsys.core.progress import warn
from memsys.harness.cases.formats.rows import Row
from memsys.harness.cases.formats.tables import JSON_SUFFIXES, SUFFIXES, json_values, read_rows
from memsys.harness.cases.formats.times import is_month_first, read_time
from memsys.harness.logs.hermes import hermes_messages
from memsys.harness.logs.message import Counts, Message, Role
from memsys.harness.logs.shapes import HEADER, Entry, records_in

MAX_BYTES = 500 * 10**6
# Two conversations may open with the same greeting and reply, but hardly go on alike.
_TELLING_RUN = 3


def read_log(path: Path, counts: Counts) -> list[Message]:
    """In the order in which they were said."""
    if not path.is_file():
        raise InvalidInputError(f"{path}: {'give the files in this folder' if path.is_dir() else 'no such file'}")
    messages = list(hermes_messages(path, counts) if starts_with(path, SQLITE_MARK) else _file_messages(path, counts))
    roles = {message.role for message in messages}
    if "user" not in roles:
        raise InvalidInputError(f"{path}: no message of a user. A record needs `messages`, or {HEADER.needs}")
    if "assistant" not in roles:
        warn(f"{path}: no message is marked as the assistant's, so all count as people's")
    return [replace(message, session=f"{path} {message.session}") for message in messages]


def _file_messages(path: Path, counts: Counts) -> Iterator[Message]:
    history, entries, records = _History(), list[Entry](), _records(path)
    for record in records:
        spoken = [entry for entry in record if entry.role != "other" and entry.text.strip()]
        counts["left out: system, tool and empty records"] += max(len(record), 1) - len(spoken)
        new = history.unseen(spoken) if len(record) > 1 and spoken else spoken
        counts["left out: history that was sent again"] += len(spoken) - len(new)
        entries += new
    timed = list(zip(entries, _times(entries), strict=True))
    if all(times := [at for _, at in timed]):
        known = list(filter(None, times))
        is_newest_first = all(a >= b for a, b in pairwise(known)) and known[:1] != known[-1:]
        if is_newest_first and max(map(len, records)) == 1:
            timed.reverse()
        timed.sort(key=lambda pair: pair[1].timestamp() if pair[1] else 0)
    return _owned(timed)


def _records(path: Path) -> list[list[Entry]]:
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidInputError(f"{path}: a log must be Hermes' state.db, or end in one of {', '.join(SUFFIXES)}")
    if path.stat().st_size > MAX_BYTES:
        raise InvalidInputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; split it, and give the parts")
    if path.suffix.lower() in JSON_SUFFIXES:
        values = ((value, f"{path}, row {line}") for line, value in json_values(path))
    else:
        values = ((row.cells, row.place) for row in read_rows(path, HEADER))
    try:
        return [record for value, place in values for record in records_in(value, place)]
    except RecursionError:
        raise InvalidInputError(f"{path}: brackets are nested too deeply") from None


class _History:
    """A log of requests holds a conversation again with each new message, whole or as its last few."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str, ...], str] = {}
        """By each message together with the one before it."""
        self._ends: set[tuple[str, ...]] = set()

    def unseen(self, entries: Sequence[Entry]) -> list[Entry]:
        """What a record adds. It gets a session if it names none."""
        first, texts = entries[0], ["", *(entry.text for entry in entries)]
        links = [(first.user, first.session, *pair) for pair in pairwise(texts)]
        known = next((n for n in range(1, len(links)) if links[n] not in self._sessions), len(links))
        last = links[known - 1]
        if last in self._sessions and (last in self._ends or known >= (2 if first.session else _TELLING_RUN)):
            session = self._sessions[last]
        else:
            known, session = 0, f"record {len(self._sessions)}"
        self._sessions |= dict.fromkeys(links[known:], session)
        self._ends.add(links[-1])
        return [replace(entry, session=entry.session or session) for entry in entries[known:]]


def _times(entries: Sequence[Entry]) -> list[datetime | None]:
    rows = [entry.time for entry in entries if entry.time]
    month_first = is_month_first(rows, sorted({column for row in rows for column in row.cells}))

    def read(row: Row) -> datetime:
        [(column, cell)] = row.cells.items()
        try:
            return read_time(cell, month_first=month_first)
        except ValueError as error:
            raise row.error(column, str(error)) from None

    return [read(entry.time) if entry.time else None for entry in entries]


def _owned(timed: Sequence[tuple[Entry, datetime | None]]) -> Iterator[Message]:
    """A reply is for the person whom its row names, or else for the last who spoke in its session."""
    people = {entry.user for entry, _ in timed if entry.role == "user"} - {""}
    latest = {entry.session: entry.user for entry, _ in reversed(timed) if entry.role == "user" and entry.user}
    for entry, at in timed:
        if entry.user in people:
            latest[entry.session] = entry.user
        role: Role = "user" if entry.role == "user" else "assistant"
        session = entry.session or (str(at.date()) if at else "")
        yield Message(latest.get(entry.session, ""), session, role, entry.text, at)
