"""Find which of many strings stand in a text, in one pass over it."""

from collections import defaultdict
from collections.abc import Iterable

from ahocorasick import Automaton

# Only this much of each string is indexed: pyahocorasick recurses once a character, and crashes on a very long key.
_INDEXED = 1000


class Finder:
    def __init__(self, strings: Iterable[str]) -> None:
        self._by_prefix, self._automaton = defaultdict[str, set[str]](set), Automaton()
        for string in strings:
            self._by_prefix[prefix := string[:_INDEXED]].add(string)
            self._automaton.add_word(prefix, prefix)
        self._automaton.make_automaton()

    def within(self, text: str) -> set[str]:
        # The automaton ignores the empty string, which stands in every text.
        prefixes = {"", *(prefix for _, prefix in (self._automaton.iter(text) if self._automaton else ()))}
        return {string for prefix in prefixes for string in self._by_prefix.get(prefix, ()) if string in text}
