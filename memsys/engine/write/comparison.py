"""How two claims differ in their words: features for the classifiers, and what forbids a merge."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np
import regex

from memsys.core.records import OUTSIDE_SOURCES, Record, Vectors
from memsys.engine.fitted.classifier import DIRECT, Features, hashed
from memsys.engine.guard.features import grams, scaled, tokens
from memsys.text.lexicon import NEGATION
from memsys.text.normalise import differs_in_spelling
from memsys.text.tokens import Language, language, names, term_rarity, word_rarity, words
from memsys.text.values import values

# Comparing word by word takes quadratic time, so only this much of a long text is aligned.
_ALIGNED_WORDS = 150
# Texts this alike are one sentence with a detail changed, not two wordings.
_SAME_FRAME = 0.7
_TELLING = 0.55
_EVERYDAY, _EVERYDAY_WORDS = (0.15, 0.8), 8


@dataclass(frozen=True)
class Claim:
    record: Record
    vector: Vectors

    @cached_property
    def rarity(self) -> dict[str, float]:
        return term_rarity(self.record.normalised)

    @cached_property
    def values(self) -> set[str]:
        return values(self.record.normalised)

    @cached_property
    def words(self) -> list[str]:
        return words(self.record.normalised)

    @cached_property
    def names(self) -> set[str]:
        return names(self.record.text) - set(words(f"{self.record.scope.user} {self.record.speaker or ''}"))

    @cached_property
    def language(self) -> Language:
        return language(self.record.text)

    @cached_property
    def negations(self) -> int:
        return len(NEGATION.findall(self.record.normalised))

    @cached_property
    def everyday(self) -> list[str]:
        """Its first few words that are neither grammar nor names."""
        low, high = _EVERYDAY
        return [word for word in dict.fromkeys(self.words) if low < word_rarity(word) < high][:_EVERYDAY_WORDS]

    @cached_property
    def affirmed(self) -> dict[str, float]:
        return term_rarity(NEGATION.sub("", self.record.normalised))

    @cached_property
    def tokens(self) -> list[str]:
        return tokens(self.record.text)


@dataclass(frozen=True)
class Comparison:
    old: Claim
    new: Claim

    @property
    def texts(self) -> tuple[str, str]:
        return self.old.record.text, self.new.record.text

    def differs_in_detail(self) -> bool:
        """Texts that differ in a number, a name or a negation are never merged, whatever a model says."""
        old, new = self.old, self.new
        # "One" is mostly a pronoun or an article.
        new_values, old_values = new.values - old.values, old.values - new.values
        if new_values - {"1"} or (new_values and old_values):
            return True
        if old.language == new.language and new.names - set(old.words) and old.names - set(new.words):
            return True
        if old.words != new.words and sorted(old.words) == sorted(new.words):
            return True  # who does what to whom
        # A paraphrase may add or drop a "not", but not while it keeps the other words.
        if bool(old.negations) != bool(new.negations) and _share_in_common(old.affirmed, new.affirmed) >= _SAME_FRAME:
            return True
        if differs_in_spelling(old.record.text, new.record.text):
            return True
        if self._alignment.ratio() < _SAME_FRAME:
            return False
        swapped = [
            (old.words[a:b], new.words[c:d]) for kind, a, b, c, d in self._alignment.get_opcodes() if kind == "replace"
        ]
        return (
            old.negations != new.negations
            or bool(new.names - set(old.words))
            or _in_order(old.record.normalised) != _in_order(new.record.normalised)
            or (len(swapped) == 1 and all(self._could_be_name(side) for side in swapped[0]))
        )

    def features(self, inference: Vectors | None = None) -> Features:
        """`inference` is the NLI model's output for (old, new), if there is one."""
        old, new = self.old, self.new
        before, after = set(old.tokens), set(new.tokens)
        changes = [
            *(f"new {gram}" for gram in grams(new.tokens) if not gram.startswith("~")),
            *(f"old {token}" for token in before),
            *(f"added {token}" for token in after - before),
            *(f"dropped {token}" for token in before - after),
            *(f"kept {token}" for token in before & after),
        ]
        meanings = (abs(old.vector - new.vector), old.vector * new.vector * 16, old.vector, new.vector)
        features = {
            "words": hashed(changes),
            # Which words speak of one attribute, as "live" and "moved" do.
            "links": hashed(f"{one} {other}" for one in old.everyday for other in new.everyday),
            "meaning": np.concatenate(list(map(scaled, meanings))),
            DIRECT: np.array(self._measurements(), np.float32),
        }
        if inference is not None:
            features |= {"inference": inference, DIRECT: np.append(features[DIRECT], inference[:3])}
        return features

    def _measurements(self) -> list[float]:
        old, new = self.old, self.new
        shared = sum(weight for term, weight in old.rarity.items() if term in new.rarity)
        masses = [sum(claim.rarity.values()) + 0.5 for claim in (old, new)]
        edits = [edit for edit in self._alignment.get_opcodes() if edit[0] != "equal"]
        length = min(len(old.words), _ALIGNED_WORDS) or 1
        return [
            float(old.vector @ new.vector),
            *(shared / mass for mass in masses),
            *np.log1p([shared, *masses, len(edits)]),
            max((weight for term, weight in old.rarity.items() if term in new.rarity), default=0.0),
            self._alignment.ratio(),
            # A change at the start is mostly of the subject, and one at the end of the value.
            edits[0][1] / length if edits else 1.0,
            edits[-1][2] / length if edits else 0.0,
            *_set_differences(old.values, new.values),
            *_set_differences(old.names, new.names),
            *(bool(claim.negations) for claim in (old, new)),
            *(claim.record.source in OUTSIDE_SOURCES for claim in (old, new)),
            *(claim.record.source == "agent" for claim in (old, new)),
            old.record.source == new.record.source,
            old.language == new.language,
        ]

    def _could_be_name(self, run: list[str]) -> bool:
        """Chinese and hasty typing show no capitals, so any short run with a rare word might be a name."""
        return len(run) <= 3 and (max(map(word_rarity, run)) > _TELLING or not run[0].isascii() or len(run[0]) == 1)

    @cached_property
    def _alignment(self) -> "SequenceMatcher[str]":
        return SequenceMatcher(None, self.old.words[:_ALIGNED_WORDS], self.new.words[:_ALIGNED_WORDS], autojunk=False)


def _share_in_common(old: dict[str, float], new: dict[str, float]) -> float:
    return sum(weight for term, weight in old.items() if term in new) / (sum((old | new).values()) or 1.0)


def _set_differences(old: set[str], new: set[str]) -> list[bool]:
    return [bool(old & new), bool(old - new), bool(new - old), bool(old - new and new - old)]


def _in_order(normalised: str) -> list[str]:
    """Numbers as written, with their signs and units."""
    return regex.findall(
        r"[-$€£¥]?\d+(?:\.\d+)*(?: (?:%|[kmc]?[gml]|[mg]b|h|min|s|day|week|month|year)\b)?", normalised
    )
