"""A Hermes home with the provider installed, and agents that call its hooks as Hermes does."""

import json
from itertools import count

from memsys import Memory, Scope
from memsys.hermes.plugin.provider import Provider
from memsys.hermes.plugin.settings import Settings

LOCAL = Scope(user="default")
_SESSIONS = count()


class Agent:
    def __init__(self, home, **known):
        self.home, self.provider = home, Provider()
        self.provider.initialize(f"s{next(_SESSIONS)}", hermes_home=str(home), **{"platform": "cli", **known})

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


def write_file(home, *entries, name="USER.md"):
    path = home / "memories" / name
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".tmp").write_text("\n§\n".join(entries), "utf-8")
    path.with_suffix(".tmp").replace(path)


def files_with(folder, word):
    return [path.name for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]
