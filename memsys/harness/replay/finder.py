"""Find which of many strings stand in a text, without trying each: a long story would take quadratic time."""

from collections import Counter, defaultdict
from collections.abc import Iterable

_PIECE = 6
# Below this many, trying each is quicker.
_FEW = 64


class Finder:
    """Each string is filed under its rarest piece, and tried only on texts that have that piece."""

    def __init__(self, strings: Iterable[str]) -> None:
        distinct = set(strings)
        filed = {string for string in distinct if len(string) >= _PIECE} if len(distinct) > _FEW else set()
        self._always_tried = distinct - filed
        self._by_piece: defaultdict[str, list[str]] = defaultdict(list)
        counts = Counter(piece for string in filed for piece in _pieces(string))
        for string in filed:
            self._by_piece[min(_pieces(string), key=counts.__getitem__)].append(string)

    def within(self, text: str) -> set[str]:
        pieces = _pieces(text) if self._by_piece else ()
        likely = [string for piece in pieces for string in self._by_piece.get(piece, ())]
        return {string for string in (*self._always_tried, *likely) if string in text}


def _pieces(text: str) -> set[str]:
    return {text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1)}
