"""What forbids two texts to be merged, whatever a model says."""

import regex

from memsys.core.records import Record
from memsys.text.lexicon import NEGATION
from memsys.text.normalise import differs_in_spelling
from memsys.text.tokens import language, names, term_rarity, words
from memsys.text.values import values

# Texts that share this much are one sentence with a detail changed, not two wordings.
_SAME_FRAME = 0.7
_NEGATIVE_NUMBER = regex.compile(r"(?<![\w.)%-])[-−](\d+)")


def differs_in_detail(old: Record, new: Record) -> bool:
    """In a number, a code, a name, a negation, a unit, one character, or who does what to whom."""
    before, after = values(old.normalised), values(new.normalised)
    if after - before - {"1"} or (after - before and before - after):  # "one" is mostly a pronoun or an article
        return True
    old_words, new_words = words(old.normalised), words(new.normalised)
    if language(old.text) == language(new.text) and _names(new) - set(old_words) and _names(old) - set(new_words):
        return True
    if _codes(old_words) - set(new_words) and _codes(new_words) - set(old_words):
        return True
    if old_words != new_words and sorted(old_words) == sorted(new_words):
        return True
    if len(old_words) == len(new_words):
        changed = [pair for pair in zip(old_words, new_words, strict=True) if pair[0] != pair[1]]
        if len(changed) == 1 and min(map(len, changed[0])) <= 2:
            return True
    if set(_NEGATIVE_NUMBER.findall(old.normalised)) != set(_NEGATIVE_NUMBER.findall(new.normalised)):
        return True
    # A paraphrase may add or drop a "not", but not while it keeps the other words.
    if bool(NEGATION.search(old.normalised)) != bool(NEGATION.search(new.normalised)):
        first, second = (term_rarity(NEGATION.sub("", one.normalised)) for one in (old, new))
        if sum(first[term] for term in first.keys() & second) >= _SAME_FRAME * sum((first | second).values()):
            return True
    return differs_in_spelling(old.text, new.text)


def _codes(found: list[str]) -> set[str]:
    return {word for word in found if not (word.isalpha() or word.isdigit())}


def _names(record: Record) -> set[str]:
    return names(record.text) - set(words(f"{record.scope.user} {record.speaker or ''}"))
