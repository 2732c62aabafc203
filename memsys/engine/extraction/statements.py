"""Find the statements of one message, from what the cross-encoder says of each of its tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from memsys.core.records import Floats, MemoryType
from memsys.models import tasks
from memsys.models.classifier import Classifier, Prediction
from memsys.text.tokens import passage_spans, words

_PASSAGE_TOKENS = 130
# A wrong request to forget loses a memory, so it must be plainer than a statement.
_ASKED = 0.8
_LETTER = r"[[\p{L}\p{M}\p{N}'’_-]--\p{Han}]"
_WORD_START, _WORD_END = regex.compile(rf"(?r){_LETTER}*", regex.V1), regex.compile(rf"{_LETTER}*", regex.V1)
# A few words that remain of a clause go with it, since they may negate or qualify it.
_CLAUSE_START = regex.compile(
    r"(?r)(?<=^|[,.;:!?…\n]\s*|[，。；：！？])[^\s,.;:!?…，。；：！？][^,.;:!?…，。；：！？\n]{0,11}"
)
_CLAUSE_END = regex.compile(r"[^,.;:!?，。；：！？\n]{0,12}(?:[.。!！](?!\w)|[。！]|(?=[,;，；\n]|$))")
_EDGES = " \n\t,;，；、…"
# The word that joined a statement to the next, or that ended the message politely.
_LOOSE_END = regex.compile(r"(?:,? (?:and|but|e|mas)|(?<=[.!]) (?i:bye|thanks|tchau|obrigad[oa]|valeu)\W*)$")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    type: MemoryType = "fact"
    start: int = 0
    needs: frozenset[str] = frozenset()
    """Of `answer`, `about` and `fixes`; or `forget`, if it is a request for that."""


def find_statements(
    message: str, earlier: Sequence[tasks.Message], classifier: Classifier, threshold: float
) -> Iterator[Statement]:
    """A long message is read in passages, each after its opening, which may say whose words follow."""
    spans = passage_spans(message, _PASSAGE_TOKENS)
    before = [
        [*earlier, *(("user", message[a:b]) for a, b in dict.fromkeys([*spans[:n][:1], *spans[max(n - 1, 0) : n]]))]
        for n in range(len(spans))
    ]
    pairs = [tasks.statements(message[a:b], said) for (a, b), said in zip(spans, before, strict=True)]
    for (offset, end), prediction in zip(spans, classifier.predict(pairs, ("keep", "forget")), strict=True):
        yield from _decoded(message[offset:end], offset, prediction, threshold)


def marked(text: str, prediction: Prediction, head: str) -> str:
    """The likeliest run of words for a head of tokens."""
    chances, spans = prediction.by_token(head), prediction.spans
    if not len(chances):
        return ""
    runs = _runs(chances, 0.4 * chances.max(), np.zeros(len(chances)))
    first, last = max(runs, key=lambda run: chances[run[0] : run[1] + 1].max())
    return text[slice(*_whole_words(text, spans[first][0], spans[last][1]))].strip(f"{_EDGES}.。|")


def _decoded(text: str, offset: int, prediction: Prediction, threshold: float) -> Iterator[Statement]:
    chances = {head: prediction.by_token(head) for head in tasks.STATEMENT_HEADS}
    spans, found = prediction.spans, []
    for head, least, begins in (("keep", threshold, chances["begins"]), ("forget", _ASKED, 0 * chances["begins"])):
        own = chances[head] * (
            chances["keep"] >= chances["forget"] if head == "keep" else chances["forget"] > chances["keep"]
        )
        # A statement's edges are less sure than its middle.
        found += [
            (*run, head)
            for run in _runs(own, 0.6 * least, begins)
            if np.quantile(own[run[0] : run[1] + 1], 0.75) >= least
        ]
    found.sort()
    taken = 0
    for number, (first, last, head) in enumerate(found):
        start, end = _whole_words(text, spans[first][0], spans[last][1])
        limit = spans[found[number + 1][0]][0] if found[number + 1 :] else len(text)
        before, after = _CLAUSE_START.match(text, 0, start), _CLAUSE_END.match(text, end)
        start = max(before.start() if before else start, taken)
        taken = end = after.end() if after and after.end() <= limit and text[end - 1] not in ".。!！" else end
        means = {name: values[first : last + 1].mean() for name, values in chances.items()}
        needs = (
            {"forget"} if head == "forget" else {name for name in ("answer", "about", "fixes") if means[name] >= 0.4}
        )
        type: MemoryType = (
            "preference" if means["preference"] >= 0.4 else "decision" if means["decision"] >= 0.4 else "fact"
        )
        said = _LOOSE_END.sub("", text[start:end].strip(_EDGES))
        if len(words(said)) > 1 or (needs and said):
            yield Statement(said, type, offset + start, frozenset(needs))


def _runs(chances: Floats, least: float, begins: Floats) -> list[tuple[int, int]]:
    """First and last tokens. A gap of one or two is bridged, unless a new statement begins after it."""
    runs: list[tuple[int, int]] = []
    for place in np.flatnonzero(chances >= least).tolist():
        if not runs or place - runs[-1][1] > 3 or (begins[place] >= 0.5 and place - runs[-1][0] > 2):
            runs.append((place, place))
        else:
            runs[-1] = runs[-1][0], place
    return runs


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    before, after = _WORD_START.match(text, 0, start + 1), _WORD_END.match(text, max(end - 1, start))
    return min(before.start() if before else start, start), max(after.end() if after else end, end)
