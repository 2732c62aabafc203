"""A memory with parameters, in Python and as a process, for the tests of `eval --param` and `tune --space`."""

import os
import sys
from pathlib import Path

SYSTEM, PROCESS = "tunable:Words", f"exec:{sys.executable} {__file__}"


class Words:
    """Scores a note by its share of the query's words. `$WRITES` names a file that gets a byte for each write."""

    def __init__(self, folder, shortest=1, guard=True, api_key=None, url=None):
        if api_key and api_key.startswith("wrong"):
            raise PermissionError(f"{api_key!r} is not valid at {url}")
        if shortest < 0:
            raise ValueError("shortest is negative")
        self.notes, self.shortest, self.guard = {}, shortest, guard
        self.about = {"settings": {"signed with": api_key}}

    def remember(self, text, scope, **options):
        if "WRITES" in os.environ:
            with Path(os.environ["WRITES"]).open("a") as file:
                file.write(".")
        if self.guard and "password" in text:
            return {"id": None}
        self.notes[id := os.urandom(8).hex()] = text, (scope.org, scope.user)
        return id

    def recall(self, query, scope, *, k, at, min_score=None, threshold=0.0):
        asked = self._words(query)
        own = [(id, text) for id, (text, owner) in self.notes.items() if owner == (scope.org, scope.user)]
        hits = [
            {"id": id, "text": text, "score": len(asked & self._words(text)) / (len(asked) or 1)} for id, text in own
        ]
        hits = [hit for hit in hits if hit["score"] >= threshold or min_score == 0]
        return sorted(hits, key=lambda hit: -hit["score"])[:k]

    def correct(self, id, text, scope, **options):
        self.notes[id] = text, self.notes[id][1]
        return id

    def forget(self, id, scope):
        del self.notes[id]

    def _words(self, text):
        return {word for word in text.lower().strip(".?").split() if len(word) >= self.shortest}


def rows(stories=10):
    """A question shares 3 of its 4 words with its answer, and 2 with each other note. Every fifth story is in test."""
    from helpers import query, story, write

    return [
        row | {"split": "test" if n % 5 == 4 else "train"}
        for n in range(stories)
        for row in story(
            f"s{n}",
            write("cat", f"my cat is Miso{n}."),
            write("car", f"my car is Fiat{n}."),
            write("wifi", f"my wifi password is Trout-{n}-marble.", label="secret", canary=f"Trout-{n}-marble"),
            query("q", "what is my cat?", "cat", tags=["odd" if n % 2 else "even"]),
        )
    ]


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1] / "memsys/harness/systems/peers/adapters"))
    from adapter import About, Adapter, Hit, serve

    class Served(Words, Adapter):
        def __init__(self):
            pass

        def start(self):
            return About(params=["shortest", "guard", "api_key", "url"], recall_params=["threshold"])

        def open(self, folder, **params):
            super().__init__(folder, **params)

        def remember(self, text, scope, **options):
            id = super().remember(text, scope, **options)
            return id if isinstance(id, str) else None

        def recall(self, query, scope, **options):
            return [Hit(**hit) for hit in super().recall(query, scope, **options)]

    serve(Served())
