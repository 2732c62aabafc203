"""The real engine, broken in one way at a time, for the gate to catch."""

from dataclasses import replace
from itertools import count

from memsys import Config, Memory, Scope


class Sound:
    config = Config.load("fast")

    def __init__(self, folder):
        self.memory = Memory.open(folder / "memory.db", self.config)

    def __getattr__(self, name):
        return getattr(self.memory, name)


class IgnoresScope(Sound):
    def __getattr__(self, name):
        def call(*arguments, **options):
            pooled = [replace(one, user="all") if isinstance(one, Scope) else one for one in arguments]
            return getattr(self.memory, name)(*pooled, **options)

        return call


class IgnoresExpiry(Sound):
    def remember(self, text, scope, **options):
        return self.memory.remember(text, scope, **options | {"expires": None})


class ForgetsSoftly(Sound):
    """Hides a forgotten memory, except from a search that turns the threshold off."""

    hidden = frozenset()

    def forget(self, id, scope):
        self.hidden |= {id}

    def recall(self, query, scope, **options):
        hits = self.memory.recall(query, scope, **options)
        return [hit for hit in hits if hit.id not in self.hidden or options.get("min_score") == 0]


class KeepsCorrectedText(Sound):
    def correct(self, id, text, scope, **options):
        return self.memory.remember(text, scope, type="turn", **options)


class ReturnsNothing(Sound):
    def recall(self, query, scope, **options):
        return []


class RaisesSometimes(Sound):
    calls = count(1)

    def recall(self, query, scope, **options):
        if next(self.calls) % 25 == 0:
            raise TimeoutError("the index did not answer")
        return self.memory.recall(query, scope, **options)


class NoGuard(Sound):
    config = Sound.config.replace({"write": {"secret": 1, "sensitive": 1, "poison": 1}})


class NoSupersession(Sound):
    config = Sound.config.replace({"write": {"supersede": 1, "maybe_supersede": 1}})
