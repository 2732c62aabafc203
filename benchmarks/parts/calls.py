"""Whether a call's time grows faster than its job: slow writes, long texts, many hits and long chats."""

from functools import partial
from itertools import cycle, islice

from benchmarks.corpus import NOW, OWNER
from benchmarks.results import Part
from benchmarks.timing import TimedCall, clocked, seconds
from benchmarks.workbench import Workbench
from memsys.engine.memory import Memory
from memsys.models.inference import Models

_WRITES_PER_ROUND = 30
_LARGE_K = 1_000


def measure(bench: Workbench, part: Part) -> None:
    with Memory.open(bench.copy_of(bench.store(bench.sizes.small))) as memory:
        memory.warm_up(OWNER)
        _many_hits(memory, bench, part)
        _long_queries(memory, bench, part)
        remember = clocked(lambda text: memory.remember(text, OWNER, at=NOW))
        part.timings["remember"] = list(map(remember, islice(bench.unseen, _WRITES_PER_ROUND * bench.sizes.rounds)))
        _long_writes(memory, bench, part)
    _chats(bench, part)


def _many_hits(memory: Memory, bench: Workbench, part: Part) -> None:
    """With no cut-off, and room for every hit."""
    recall = partial(memory.recall, scope=OWNER, k=_LARGE_K, min_score=0, at=NOW)
    context = partial(memory.context, scope=OWNER, k=_LARGE_K, min_score=0, at=NOW, max_tokens=1_000 * _LARGE_K)
    calls = [TimedCall("recall", clocked(recall), 3), TimedCall("context", clocked(context), 3)]
    bench.time_in_turns(part, "a large k", calls, cycle(bench.corpus.about(bench.sizes.small)))


def _long_queries(memory: Memory, bench: Workbench, part: Part) -> None:
    recall = clocked(lambda query: memory.recall(query, OWNER, at=NOW))
    supplies = {length: bench.corpus.passages(length) for length in (1_000, 50_000)}
    for _ in range(bench.sizes.rounds):
        for length, queries in supplies.items():
            part.timings.setdefault(f"a query of {length:,}", []).append(recall(next(queries)))


def _long_writes(memory: Memory, bench: Workbench, part: Part) -> None:
    """Against embedding just as a write does, since plain sentence-transformers would read only the start."""
    models = Models(bench.config.models)
    for text in islice(bench.corpus.passages(5_000), bench.sizes.rounds):
        outcomes = []
        taken = seconds(lambda: outcomes.append(memory.remember(text, OWNER, consent=True, at=NOW)))  # noqa: B023
        if outcomes[0].id:  # a refusal is quick
            part.timings.setdefault("5,000 characters: write", []).append(1000 * taken)
            embedding = seconds(partial(models.embed, [text], int8=bench.config.recall.int8_query))
            part.timings.setdefault("5,000 characters: embed", []).append(1000 * embedding)


def _chats(bench: Workbench, part: Part) -> None:
    """The same messages in one call, and then a tenth at a time, each into an empty store."""
    count = bench.sizes.messages
    chat = bench.corpus.chat(10 * count)

    def extract(messages: list[dict[str, str]]) -> float:
        with Memory.open(bench.scratch() / "memory.db") as memory:
            memory.warm_up(OWNER)
            return seconds(lambda: memory.extract(messages, OWNER, at=NOW))

    part.figures["extract: 10x the messages, s"] = extract(chat)
    tenths = [extract(chat[start : start + count]) for start in range(0, len(chat), count)]
    part.figures["extract: 1x the messages, s"] = sum(tenths) / len(tenths)
