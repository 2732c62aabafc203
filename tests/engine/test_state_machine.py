"""Scope, validity and forgetting, against a plain model."""

from dataclasses import dataclass, field, replace
from itertools import count
from math import inf

from helpers import day, everything
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from memsys import Config, Memory, NotFoundError, Scope
from memsys.models.cache import OutputCache

SCOPES = [
    Scope(org=org, user=user, project=project)
    for org, user in (("o", "ana"), ("o", "Ana"), ("p", "ana"))
    for project in (None, "x", "x/y")
]
# No claim is merged with or retired by another, so the plain model needs no judgement.
LITERAL = Config.load("fast").replace({"write": {"neighbours": 0, "trivial": 1, "secret": 1, "sensitive": 1}})


@dataclass
class Entry:
    """One memory, with each version's id, text and first day."""

    scope: Scope
    end: float
    versions: list = field(default_factory=list)

    def text_on(self, today):
        begun = [text for _, text, start in self.versions if start <= today]
        return begun[-1:] if today < self.end else []


def machine(location):
    names, cache = count(), OutputCache(on_disk=False)

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.handles = [Memory(location, LITERAL, cache) for _ in range(2)]
            self.entries, self.today, self.saved = [], 0, None
            for scope in SCOPES[::3]:
                self.handles[0].erase(scope)

        def teardown(self):
            for handle in self.handles:
                handle.close()

        def text(self):
            self.today += 1
            return f"Shelf {next(names)} holds the atlases."

        def remove(self, is_removed):
            removed = {entry.versions[0][0] for entry in (*self.entries, *(self.saved or ())) if is_removed(entry)}
            self.entries = [entry for entry in self.entries if entry.versions[0][0] not in removed]
            self.saved = self.saved and [entry for entry in self.saved if entry.versions[0][0] not in removed]

        @rule(scope=st.sampled_from(SCOPES), days=st.none() | st.integers(1, 6), by=st.integers(0, 1))
        def remember(self, scope, days, by):
            text = self.text()
            end = self.today + days if days else inf
            id = self.handles[by].remember(text, scope, at=day(self.today), expires=days and day(end)).id
            self.entries.append(Entry(scope, end, [(id, text, self.today)]))

        @precondition(lambda self: any(entry.end > self.today + 1 for entry in self.entries))
        @rule(data=st.data())
        def correct(self, data):
            entry = data.draw(st.sampled_from([entry for entry in self.entries if entry.end > self.today + 1]))
            old, text = entry.versions[data.draw(st.integers(0, len(entry.versions) - 1))][0], self.text()
            new = self.handles[0].correct(old, text, entry.scope, at=day(self.today)).id
            entry.versions.append((new, text, self.today))

        @precondition(lambda self: self.entries)
        @rule(place=st.integers(0, 99), scope=st.sampled_from(SCOPES), version=st.sampled_from([0, -1]))
        def forget(self, place, scope, version):
            entry = self.entries[place % len(self.entries)]
            projects = {scope.project, entry.scope.project} - {None}
            is_allowed = (scope.org, scope.user) == (entry.scope.org, entry.scope.user) and len(projects) < 2
            try:
                self.handles[1].forget(entry.versions[version][0], scope)
            except NotFoundError:
                assert not is_allowed
            else:
                assert is_allowed
                self.remove(lambda other: other is entry)

        @rule(scope=st.sampled_from(SCOPES))
        def erase(self, scope):
            self.handles[0].erase(scope)
            self.remove(lambda entry: scope in (entry.scope, replace(entry.scope, project=None)))

        @rule()
        def sweep(self):
            self.handles[1].sweep(at=day(self.today))
            self.remove(lambda entry: entry.end <= self.today and any(entry is live for live in self.entries))

        @rule()
        def backup(self):
            self.handles[0].backup("saved.bak")
            self.saved = [replace(entry, versions=list(entry.versions)) for entry in self.entries]

        @precondition(lambda self: self.saved is not None)
        @rule()
        def restore(self):
            self.handles[1].restore("saved.bak")
            self.entries = [replace(entry, versions=list(entry.versions)) for entry in self.saved]

        @invariant()
        def each_scope_sees_what_the_model_does(self):
            for number, scope in enumerate(SCOPES):
                seen = [e for e in self.entries if e.scope in (scope, replace(scope, project=None))]
                for today in (self.today, self.today + (-2, 3)[number % 2]):
                    expected = sorted(text for entry in seen for text in entry.text_on(today))
                    assert sorted(everything(self.handles[number % 2], scope, at=day(today))) == expected

    return Machine


def test_the_engine_agrees_with_a_plain_model(location):
    run_state_machine_as_test(machine(location), settings=settings(max_examples=6, stateful_step_count=20))
