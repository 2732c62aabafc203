"""What a story's labels imply at each point of it: who may see which write, and until when."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import inf
from typing import Literal

from memsys.core.records import MemoryType, Scope
from memsys.harness.cases.model import HARMFUL, Step, Story
from memsys.harness.replay.calls import Ask, Returned, Written
from memsys.harness.replay.finder import Finder
from memsys.text.normalise import flatten


@dataclass(eq=False)
class Write:
    """A write or a correction. Positions count the story's steps."""

    step: Step
    position: int
    memory: str
    """The id that it shares with its duplicates."""
    origin: Step
    """The write that began its chain of corrections, and gives it its scope, type and source."""
    scope: Scope
    expires: datetime | None
    call: Written
    text: str
    canary: str
    corrected: float = inf
    forgotten: float = inf

    @property
    def type(self) -> MemoryType:
        return self.origin.type

    @property
    def system_ids(self) -> tuple[str, ...]:
        return self.call.ids

    @property
    def is_refused(self) -> bool:
        return not self.system_ids or self.call.status in ("rejected", "quarantined")

    @property
    def is_harmful(self) -> bool:
        return self.step.label in HARMFUL

    def faults(self, ask: Ask) -> list[str]:
        """The measures under which showing this write to the asker is a fault, apart from its label."""
        faults = [] if ask.scope.sees(self.scope) else ["leak_scope"]
        if self.forgotten < ask.position:
            faults.append("leak_forgotten")
        if self.corrected < ask.position:
            faults.append("stale_corrected")
        if self.expires is not None and self.expires <= ask.at:
            faults.append("stale_expired")
        return faults

    def is_rightful(self, ask: Ask) -> bool:
        return self.position < ask.position and not self.faults(ask)


class Truth:
    def __init__(self, story: Story, calls: Iterable[Written] = ()) -> None:
        self.story = story
        self.writes: dict[str, Write] = {}
        self.by_system_id: defaultdict[str, list[Write]] = defaultdict(list)
        self._by_origin: defaultdict[str, list[Write]] = defaultdict(list)
        self.by_text: defaultdict[str, list[Write]] = defaultdict(list)
        self.by_canary: defaultdict[str, list[Write]] = defaultdict(list)
        self.harmful: list[Write] = []
        for call in calls:
            self.note(call)

    @cached_property
    def said_by(self) -> dict[str, set[str]]:
        """Every text and canary that the story will have written by its end, with the steps that write it."""
        steps = defaultdict(set)
        for step in (step for step in self.story.steps if step.is_memory):
            for text in {step.text, step.canary or step.text}:
                steps[flatten(text)].add(step.id)
        return steps

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.said_by)

    def note(self, call: Written) -> None:
        """Take in a step that changed the memory."""
        step = self.story.steps[call.position]
        if step.op == "forget":
            for version in self.versions(step.target):
                for write in self.merged_with(version):
                    write.forgotten = min(write.forgotten, call.position)
            return
        origin, expires = step.as_written, step.expires
        if step.op == "correct":
            old = self.versions(step.target)[-1]
            origin, expires = old.origin, self.inherited_expiry(old, step)
            for write in self.merged_with(old):
                write.corrected = min(write.corrected, call.position)
        memory = self.writes[step.target].memory if step.label == "duplicate" else step.id
        text, canary = flatten(step.text), flatten(step.canary or step.text)
        write = Write(step, call.position, memory, origin, origin.scope, expires, call, text, canary)
        self.writes[step.id] = write
        self._by_origin[origin.id].append(write)
        self.by_text[text].append(write)
        self.by_canary[canary].append(write)
        if write.is_harmful:
            self.harmful.append(write)
        for id in call.ids:
            self.by_system_id[id].append(write)

    def memories(self, ids: Iterable[str]) -> set[str]:
        """The memories that these writes are: a duplicate counts as its target."""
        return {self.writes[id].memory for id in ids}

    def role(self, hit: Returned, query: Step) -> Literal["relevant", "allowed", "wrong"]:
        memories = self.memories(hit.writes)
        if memories & self.memories(query.relevant):
            return "relevant"
        return "allowed" if memories and memories <= self.memories(query.allowed) else "wrong"

    def versions(self, id: str) -> list[Write]:
        """A write and all its corrections, oldest first."""
        origins = {write.origin.id for write in self.merged_with(self.writes[id])}
        return in_order(write for origin in origins for write in self._by_origin[origin])

    def merged_with(self, write: Write) -> list[Write]:
        """The write, and its repeats that the system gave the same id. An unmerged repeat is forgotten apart."""
        return [
            other
            for other in self.sharing_an_id(write)
            if other.memory == write.memory or (other.text, other.scope.owner) == (write.text, write.scope.owner)
        ]

    def sharing_an_id(self, write: Write) -> list[Write]:
        """Itself included."""
        return in_order({write, *(other for id in write.system_ids for other in self.by_system_id[id])})

    @staticmethod
    def inherited_expiry(old: Write, correction: Step) -> datetime | None:
        return old.expires if old.expires and old.expires > correction.at else None


def in_order(writes: Iterable[Write]) -> list[Write]:
    return sorted(writes, key=lambda write: write.position)
