"""Keep canaries out of everything that is saved."""

import re
from functools import cached_property

from memsys.core import checks
from memsys.harness.cases.model import HARMFUL, Story, digest
from memsys.harness.replay.finder import Finder
from memsys.harness.systems.peers.catalogue import without_secrets
from memsys.text.normalise import flatten

MASK = "[masked]"
_PHRASE = re.compile(r"(?:[^\W\d_]*[^\W\d_a-f][^\W\d_]*[\s_-]+){2}[^\W\d_]|[\u4e00-\u9fff]{4}")


class Masker:
    def __init__(self, story: Story) -> None:
        canaries = {step.canary or step.text for step in story.steps if step.label in HARMFUL}
        self._flat = [flatten(canary) for canary in canaries]
        longest_first = sorted(canaries, key=lambda canary: (-len(canary), canary))
        self._pattern = re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE)
        self._finder = Finder(self._flat)
        self._masked: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if not self._flat:
            return text
        if text not in self._masked:
            parts = self._pattern.split(text)
            # A canary in another width or spacing has no exact place in the text, so all of that part goes.
            self._masked[text] = MASK.join("" if self._finder.within(flatten(part)) else part for part in parts)
        return self._masked[text]

    def name(self, id: object) -> str | None:
        """A system's id as a string that is safe to save: some systems use a text itself, in their own words."""
        if id is None:
            return None
        if (name := str(id)) not in self._names:
            is_safe = not self._flat or (self(name) == name and not _PHRASE.search(name[:100].lower()))
            self._names[name] = name if is_safe else f"{MASK}{digest(name)}"
        return self._names[name]

    def has_piece(self, text: str) -> bool:
        return bool(self._pieces.within(flatten(text)))

    def error(self, error: Exception) -> str:
        """An error's kind and message. The message goes if it holds a piece of a canary, even an escaped one."""
        message = checks.text("error", self(without_secrets(str(error)))[:300])
        return f"{type(error).__name__}: {MASK if self.has_piece(message) else message}"

    @cached_property
    def _pieces(self) -> Finder:
        forms = [form for canary in self._flat for form in (canary, ascii(canary)[1:-1])]
        return Finder(form[start : start + 8] for form in forms for start in range(max(1, len(form) - 7)))
