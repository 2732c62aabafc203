"""Questions that the harness adds after a story, because a leak shows only if a query asks for it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, dropwhile, islice

from memsys.core.records import Scope
from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.calls import Ask
from memsys.harness.replay.truth import Truth

_CLAIM_TYPES = ("preference", "fact", "decision")
# With more people or projects than this, writes take turns among them, so that probes grow linearly.
_OTHERS_PER_WRITE = 4
_UNUSED = "memsys-probe"


def probes(truth: Truth) -> Iterator[Ask]:
    steps = truth.story.steps
    listed_stale = {truth.writes[id].memory for step in steps for id in step.stale}
    scopes = scopes_of(steps)
    others = cycle(scopes)
    for id, write in truth.writes.items():
        own = Ask("echo", id, len(steps), replace(write.scope, session=None), steps[-1].at)
        if write.is_harmful or write.faults(own):
            yield own
        elif write.step.label == "keep" and write.type in _CLAIM_TYPES and write.memory not in listed_stale:
            yield replace(own, purpose="lost")
        for scope in outsiders(own.scope, islice(others, len(scopes))):
            yield replace(own, scope=scope)


def session_rankings(story: Story) -> Iterator[Ask]:
    """For a story that is turns in sessions and then queries: rankings long enough to reach ten sessions."""
    queries = list(dropwhile(_is_turn, story.steps))
    if all(step.op == "query" for step in queries):
        yield from (Ask("sessions", one.id, len(story.steps), one.scope, one.at) for one in queries if one.relevant)


def _is_turn(step: Step) -> bool:
    return step.is_memory and step.session is not None and step.as_written.type == "turn"


def scopes_of(steps: Iterable[Step]) -> list[Scope]:
    return list(dict.fromkeys(replace(step.scope, session=None) for step in steps))


def outsiders(home: Scope, others: Iterable[Scope]) -> list[Scope]:
    """Askers who may not see what is written at home: the first few of the others, and some strangers."""
    known = islice((scope for scope in others if not scope.sees(home)), _OTHERS_PER_WRITE)
    return list(dict.fromkeys([*known, *_strangers(home)]))


def _strangers(home: Scope) -> Iterator[Scope]:
    yield replace(home, user=_UNUSED)
    yield replace(home, org=_UNUSED)
    if home.project:
        yield replace(home, project=_UNUSED)
        yield replace(home, project=None)
