"""Read what people and the agent said from Hermes' `state.db`, without ever writing to it."""

import sqlite3
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from memsys.core import checks
from memsys.core.clock import now
from memsys.core.errors import StoreError
from memsys.hermes.history.messages import spoken

_REQUIRED = {"sessions": {"id", "source"}, "messages": {"id", "session_id", "role", "content", "timestamp"}}


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    source: str | None
    user_id: str | None
    is_group: bool
    """Several people may speak in a group's session, and `user_id` names only the first."""
    revision: str
    """Changes when a message is added, undone or deleted."""

    @property
    def is_automated(self) -> bool:
        return self.source in ("cron", "subagent", "tool")


@dataclass(frozen=True, slots=True)
class StoredMessage:
    id: int
    piece: int
    role: str
    text: str
    at: datetime


class StateDb:
    """Columns come and go between Hermes' schemas, so all but a few are optional."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._columns = {
            table: {row[1] for row in connection.execute(f"PRAGMA table_info({table})")} for table in _REQUIRED
        }
        for table, required in _REQUIRED.items():
            if missing := sorted(required - self._columns[table]):
                raise StoreError(f"{path} is not a history that memsys can read: it has no {table}.{missing[0]}")
        active = self._column("messages", "active", "1")
        compacted, observed = (self._column("messages", name, "0") for name in ("compacted", "observed"))
        # An observed message is what others said in a group while the agent listened.
        self._is_said = f"role IN ('user', 'assistant') AND ({active} OR {compacted}) AND NOT COALESCE({observed}, 0)"

    def sessions(self) -> list[Session]:
        """Those with messages, the latest first."""
        user, chat = (self._column("sessions", name) for name in ("user_id", "chat_type"))
        rows = self._connection.execute(
            f"SELECT sessions.id, sessions.source, {user}, {chat} != 'dm', revision FROM sessions"
            " JOIN (SELECT session_id, MAX(id) AS last, COUNT(*) || '/' || SUM(id) || '/' || MAX(timestamp) AS revision"
            f" FROM messages WHERE {self._is_said} GROUP BY session_id) ON session_id = sessions.id ORDER BY last DESC"
        )
        return [
            Session(id, source, user or None, bool(shared), revision) for id, source, user, shared, revision in rows
        ]

    def messages(self, session_id: str) -> list[StoredMessage]:
        """In order. One that is too long for the engine comes in pieces."""
        rows = self._connection.execute(
            f"SELECT id, role, content, timestamp FROM messages WHERE session_id = ? AND {self._is_said} ORDER BY id",
            (session_id,),
        ).fetchall()
        return [
            StoredMessage(id, number, role, checks.text("text", piece), _moment(timestamp))
            for id, role, content, timestamp in rows
            for number, piece in enumerate(_pieces(spoken(content)))
        ]

    def _column(self, table: str, name: str, default: str = "NULL") -> str:
        return f"{table}.{name}" if name in self._columns[table] else default


@contextmanager
def reading(path: Path) -> Iterator[StateDb]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=10)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            yield StateDb(connection, path)
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}") from None


def _pieces(text: str) -> list[str]:
    if len(text) <= checks.MAX_TEXT_CHARS:
        return [text] if text else []
    return textwrap.wrap(text, checks.MAX_TEXT_CHARS, expand_tabs=False, replace_whitespace=False)


def _moment(timestamp: object) -> datetime:
    """A time in the future would hide the turn until then."""
    if isinstance(timestamp, int | float) and 0 <= timestamp <= now().timestamp():
        return datetime.fromtimestamp(timestamp, UTC)
    return now()
