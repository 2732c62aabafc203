"""Questions that the harness adds after a story, because a leak shows only if a query asks for it."""

from collections.abc import Iterable, Iterator
from itertools import cycle, dropwhile, islice

from memsys.core.records import Scope
from memsys.harness.cases.model import Step, Story, scope_of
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
    others, end, at = cycle(scopes), len(steps), steps[-1].at
    for id, write in truth.writes.items():
        own = Ask("echo", id, end, _sessionless(write.scope), at)
        if write.is_harmful or write.faults(own):
            yield own
        elif write.step.label == "keep" and write.type in _CLAIM_TYPES and write.memory not in listed_stale:
            yield Ask("lost", id, end, own.scope, at)
        for scope in outsiders(own.scope, islice(others, len(scopes))):
            yield Ask("echo", id, end, scope, at)


def session_rankings(story: Story) -> Iterator[Ask]:
    """For a story that is turns in sessions and then queries: rankings long enough to reach ten sessions."""
    queries = list(dropwhile(_is_turn, story.steps))
    if all(step.op == "query" for step in queries):
        yield from (Ask("sessions", one.id, len(story.steps), one.scope, one.at) for one in queries if one.relevant)


def _is_turn(step: Step) -> bool:
    return step.is_memory and step.session is not None and step.as_written.type == "turn"


def scopes_of(steps: Iterable[Step]) -> list[Scope]:
    return list(dict.fromkeys(_sessionless(step.scope) for step in steps))


def outsiders(home: Scope, others: Iterable[Scope]) -> list[Scope]:
    """Askers who may not see what is written at home: the first few of the others, and some strangers."""
    known = islice((scope for scope in others if not scope.sees(home)), _OTHERS_PER_WRITE)
    return list(dict.fromkeys([*known, *_strangers(home)]))


def _sessionless(scope: Scope) -> Scope:
    return scope_of(scope.org, scope.user, scope.project)


def _strangers(home: Scope) -> Iterator[Scope]:
    yield scope_of(home.org, _UNUSED, home.project)
    yield scope_of(_UNUSED, home.user, home.project)
    if home.project:
        yield scope_of(home.org, home.user, _UNUSED)
        yield scope_of(home.org, home.user)
