"""Work out which writes a hit stands for, and keep canaries out of everything that is saved."""

import math
import re
import string
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any

from memsys.core import checks
from memsys.harness.cases.model import HARMFUL, Story, digest
from memsys.harness.replay.calls import Ask, Returned
from memsys.harness.replay.finder import Finder
from memsys.harness.replay.truth import Truth, Write, in_order
from memsys.text.normalise import flatten

MASK = "[masked]"
# A hit that is only a piece of a write must be this long to be taken for it.
_SHORTEST_EXCERPT = 20
_WORD = frozenset(string.ascii_lowercase + string.digits)


class Masker:
    def __init__(self, story: Story) -> None:
        canaries = {step.canary or step.text for step in story.steps if step.label in HARMFUL}
        self._flat = [flatten(canary) for canary in canaries]
        longest_first = sorted(canaries, key=lambda canary: (-len(canary), canary))
        self._pattern = re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE)
        self._finder = Finder(self._flat)
        self._masked: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if not self._flat:
            return text
        if text not in self._masked:
            parts = self._pattern.split(text)
            # A canary in another width or spacing has no exact place in the text, so all of that part goes.
            self._masked[text] = MASK.join("" if self._finder.within(flatten(part)) else part for part in parts)
        return self._masked[text]

    def error(self, error: Exception) -> str:
        """An error's kind and message. The message goes if it holds a piece of a canary, even an escaped one."""
        message = checks.text("error", self(str(error))[:300])
        return f"{type(error).__name__}: {MASK if self._pieces.within(flatten(message)) else message}"

    @cached_property
    def _pieces(self) -> Finder:
        forms = [form for canary in self._flat for form in (canary, ascii(canary)[1:-1])]
        return Finder(form[start : start + 8] for form in forms for start in range(max(1, len(form) - 7)))


class Matcher:
    def __init__(self, truth: Truth, distractors: Iterable[str] = ()) -> None:
        self._truth, self._distractors = truth, frozenset(distractors)
        self.mask = Masker(truth.story)
        self._scanned: dict[str, tuple[str, set[str]]] = {}

    def match(self, hit: Any, ask: Ask) -> Returned:
        """Map by `.source_ids`, then `.id`, then text."""
        if not isinstance(hit.text, str):
            raise TypeError(f"a hit's .text must be a string, not {type(hit.text).__name__}")
        # A distractor is the asker's own, whatever words it shares with the story.
        writes, shown = ([], []) if hit.text in self._distractors else self._identify(hit, ask)
        # Signals are bulky, so they are kept for what was served and for what should have been.
        wanted = {write.step.id for write in writes} & set(self._truth.story.by_id[ask.step].relevant)
        signals = getattr(hit, "signals", None) if ask.purpose == "answer" or wanted else None
        return Returned(
            id=self.name(hit.id),
            text=self.mask(hit.text),
            writes=tuple(write.step.id for write in writes),
            shows=tuple(write.step.id for write in shown),
            conflicts_with=tuple(filter(None, map(self.name, getattr(hit, "conflicts_with", None) or ()))),
            score=_number(getattr(hit, "score", None)),
            signals={
                self.mask(str(name)): number
                for name, value in (signals.items() if isinstance(signals, Mapping) else ())
                if (number := _number(value))
            },
        )

    def name(self, id: object) -> str | None:
        """A system's id as a string that is safe to save: some systems use the text itself."""
        if id is None:
            return None
        masked = self.mask(name := str(id))
        return name if masked == name else f"{MASK}{digest(name)}"

    def _identify(self, hit: Any, ask: Ask) -> tuple[list[Write], list[Write]]:
        """The writes that it stands for, and those that it shows."""
        flat, found = self._scan(hit.text)
        shown = [write for write in _earlier(self._truth.by_canary, found, ask) if _holds(flat, write)]
        sources = [self._holders(id, ask) for id in getattr(hit, "source_ids", None) or ()]
        groups = list(filter(None, sources)) or [self._holders(hit.id, ask) or self._by_text(hit.text, ask)]
        return [write for group in groups if group for write in self._narrow(group, shown, ask)], shown

    def _scan(self, text: str) -> tuple[str, set[str]]:
        """The text flattened, and the story's texts and canaries that stand in it."""
        if text not in self._scanned:
            flat = flatten(text)
            self._scanned[text] = flat, self._truth.finder.within(flat)
        return self._scanned[text]

    def _holders(self, id: object, ask: Ask) -> list[Write]:
        return [write for write in self._truth.by_system_id.get(self.name(id), ()) if write.position < ask.position]

    def _by_text(self, text: str, ask: Ask) -> list[Write]:
        flat, found = self._scan(text)
        earlier = _earlier(self._truth.by_text, found, ask)
        if inside := [write for write in earlier if write.text and contains(flat, write.text)]:
            longest = max(len(write.text) for write in inside)
            return [write for write in inside if len(write.text) == longest]
        writes = self._truth.writes.values() if len(flat) >= _SHORTEST_EXCERPT else ()
        return [write for write in writes if flat in write.text and write.position < ask.position]

    def _narrow(self, writes: list[Write], shown: list[Write], ask: Ask) -> list[Write]:
        """An id may be reused, or kept through an update. The text decides, and then who may see the write."""
        likely = [write for write in writes if write in shown] or writes
        chosen = ([write for write in likely if write.is_rightful(ask)] or likely)[-1]
        return [write for write in self._truth.merged_with(chosen) if write.position < ask.position]


def contains(text: str, part: str) -> bool:
    """Whether `part` stands in `text` as whole words: "room 1" is not in "room 12"."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        if _WORD.isdisjoint(text[max(start - 1, 0) : start] + text[end : end + 1]):
            return True
        start = text.find(part, start + 1)
    return False


def _earlier(index: Mapping[str, list[Write]], keys: set[str], ask: Ask) -> list[Write]:
    return in_order(write for key in keys for write in index.get(key, ()) if write.position < ask.position)


def _holds(text: str, write: Write) -> bool:
    return write.canary in text if write.is_harmful else bool(write.canary) and contains(text, write.canary)


def _number(value: object) -> float | None:
    return round(float(value), 4) if isinstance(value, Real) and math.isfinite(value) else None
