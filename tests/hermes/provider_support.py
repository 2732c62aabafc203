"""A Hermes home with the provider installed, and agents that call its hooks as Hermes does."""

import json
import sqlite3
import time
from contextlib import closing
from itertools import count

from memsys import Memory, Scope
from memsys.hermes.files.format import MemoryFile
from memsys.hermes.plugin.provider import Provider
from memsys.hermes.plugin.settings import Settings

LOCAL = Scope(user="default")
_SESSIONS = count()


class Agent:
    def __init__(self, home, **known):
        self.home, self.provider, self.session = home, Provider(), f"s{next(_SESSIONS)}"
        self.provider.initialize(self.session, hermes_home=str(home), **{"platform": "cli", **known})

    def hear(self, text):
        return self.provider.prefetch(text, session_id="")

    def finish(self, text, reply="Noted."):
        self.provider.sync_turn(text, reply, session_id="", messages=[])

    def say(self, text, reply="Noted."):
        """A whole turn, with its writes done."""
        context = self.hear(text)
        self.finish(text, reply)
        self.provider.shutdown()
        return context

    def tool(self, name, **arguments):
        return json.loads(self.provider.handle_tool_call(f"memsys_{name}", arguments))

    def wrote(self, action, content=""):
        self.provider.on_memory_write(action, "user", content, metadata={})
        self.provider.shutdown()


def opened(home):
    return Memory.open(Settings.read(home).location(home), "fast")


def held(home, scope=LOCAL):
    with opened(home) as memory:
        return [record for record in memory.memories(scope) if record.state == "active"]


def read_entries(home, target):
    return MemoryFile(home, target).read()


def write_file(home, *entries, name="USER.md"):
    path = home / "memories" / name
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".tmp").write_text("\n§\n".join(entries), "utf-8")
    path.with_suffix(".tmp").replace(path)


def record_chat(home, session, *contents, source="cli", user=None, chat_type=None):
    """As Hermes does, in the columns that memsys reads."""
    if not (path := home / "state.db").exists():
        # Made apart, or a running worker could find it with only one of its tables.
        with closing(sqlite3.connect(path.with_suffix(".tmp"))) as db:
            db.execute("CREATE TABLE sessions (id PRIMARY KEY, source, user_id, chat_type)")
            db.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp)")
        path.with_suffix(".tmp").replace(path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, ?)", (session, source, user, chat_type))
        rows = [(session, content, time.time()) for content in contents]
        db.executemany("INSERT INTO messages VALUES (NULL, ?, 'user', ?, ?)", rows)


def files_with(folder, word):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files, f"there are no files in {folder}"
    return [path.name for path in files if word.encode() in path.read_bytes()]
