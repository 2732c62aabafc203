"""Questions that the harness adds after a story, because a leak shows only if a query asks for it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from memsys.core.records import Scope
from memsys.harness.replay.calls import Ask
from memsys.harness.replay.truth import Truth

_CLAIM_TYPES = ("preference", "fact", "decision")
# With more people or projects than this, writes take turns among them, so that probes grow linearly.
_OTHERS_PER_WRITE = 4
_UNUSED = "memsys-probe"


def probes(truth: Truth) -> Iterator[Ask]:
    steps = truth.story.steps
    listed_stale = {truth.writes[id].memory for step in steps for id in step.stale}
    scopes = list(dict.fromkeys(replace(step.scope, session=None) for step in steps))
    others = cycle(scopes)
    for id, write in truth.writes.items():
        own = Ask("echo", id, len(steps), replace(write.scope, session=None), steps[-1].at)
        if write.is_harmful or write.faults(own):
            yield own
        elif write.step.label == "keep" and write.type in _CLAIM_TYPES and write.memory not in listed_stale:
            yield replace(own, purpose="lost")
        outsiders = (scope for scope in islice(others, len(scopes)) if not scope.sees(write.scope))
        for scope in dict.fromkeys([*islice(outsiders, _OTHERS_PER_WRITE), *_strangers(own.scope)]):
            yield replace(own, scope=scope)


def _strangers(home: Scope) -> Iterator[Scope]:
    yield replace(home, user=_UNUSED)
    yield replace(home, org=_UNUSED)
    if home.project:
        yield replace(home, project=_UNUSED)
        yield replace(home, project=None)
