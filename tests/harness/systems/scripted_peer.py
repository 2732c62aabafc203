"""A small sound system behind the protocol. Its arguments, and some queries, make it misbehave."""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "memsys" / "harness" / "systems" / "peers" / "adapters"))

from adapter import About, Adapter, ChildServer, Hit, Transient, Unsupported, embed, serve, wait_for

FLAGS = sys.argv[1:]
SERVER = "import os, time; print(os.getpid(), file=open('servers', 'a'), flush=True); time.sleep(600)"


def note(name, line):
    with Path(name).open("a") as file:
        print(line, file=file)
    return len(Path(name).read_text().splitlines())


class Scripted(Adapter):
    def start(self):
        starts = note("starts", os.getpid())
        print('{"a stray print": "that looks like a reply"}')
        if "starts-once" in FLAGS and starts > 1:
            raise RuntimeError("the port is taken")
        if "server" in FLAGS:
            Path("servers").touch()
            self.server = ChildServer([sys.executable, "-c", SERVER])
            wait_for(lambda: len(Path("servers").read_text().split()) == starts, "the server")
        return About({"scripted": "1.0"}, {"<b>depth</b>": 3}, ["expiry"])

    def open(self, folder):
        self.notes, self.count = {}, 0

    def remember(self, text, scope, **options):
        self.count += 1
        self.notes[str(self.count)] = text, scope
        return str(self.count)

    def recall(self, query, scope, *, k, at, min_score=None):
        if query == "hang":
            time.sleep(600)
        if query == "crash":
            os._exit(3)
        if query == "key":
            raise RuntimeError(f"refused {os.environ['ACME_API_KEY']}")
        if query == "embed":
            embed([query])
        if query.startswith("busy") and note("tries", query) <= int(query.split()[1]):
            raise Transient("try later")
        return [
            Hit(id, text)
            for id, (text, home) in self.notes.items()
            if (home.org, home.user) == (scope.org, scope.user) and home.project in (None, scope.project)
        ][: 0 if "mute" in FLAGS else k]

    def correct(self, id, text, scope, *, at):
        if "append-only" in FLAGS:
            raise Unsupported("correct")
        self.notes[id] = text, scope
        return id

    def forget(self, id, scope):
        if "append-only" in FLAGS:
            raise Unsupported("forget")
        del self.notes[id]


serve(Scripted())
