"""A run's rankings as TREC files, from which trec_eval and its like get the run's ranking measures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from memsys.core.errors import InvalidInputError
from memsys.core.files import write_text
from memsys.core.progress import warn

FILES = ("run.trec", "qrels.trec")


def write(queries: Sequence[dict[str, Any]], tag: str, folder: Path) -> list[Path]:
    if any("mrr" in row and "ranking" not in row for row in queries):
        raise InvalidInputError("this run was saved without its rankings; evaluate again")
    run, qrels, lower = [], [], 0
    for row in (row for row in queries if row.get("wanted")):
        case, wanted = _word(row["case"]), set(row["wanted"])
        topic = f"{case}/{_word(row['id'])}" + (f"/{row['play']}" if "play" in row else "")
        # trec_eval would leave an empty ranking out of its mean.
        ranking = row["ranking"] or [[]]
        memories = list(_one_for_each_hit(ranking, wanted))
        lower += any(memory in wanted and memory not in memories for hit in ranking for memory in hit)
        qrels += [f"{topic} 0 {case}/{_word(memory)} 1\n" for memory in sorted(wanted)]
        for rank, memory in enumerate(memories, 1):
            document = f"none-{rank}" if memory is None else f"{case}/{_word(memory)}"
            # These tools sort by score, and a system's own scores may tie or disagree with its order.
            run.append(f"{topic} Q0 {document} {rank} {len(memories) - rank + 1} {_word(tag)}\n")
    if not qrels:
        raise InvalidInputError("no query of this run has a `relevant` memory, so there is no ranking to export")
    if lower:
        warn(f"in {lower} rankings one hit holds several relevant memories; TREC's format has one, so recall is lower")
    for name, lines in zip(FILES, (run, qrels), strict=True):
        write_text(folder / name, "".join(lines))
    return [folder / name for name in FILES]


def _one_for_each_hit(ranking: Sequence[Sequence[str]], wanted: set[str]) -> Iterator[str | None]:
    """A memory that no earlier hit held, and a relevant one if there is any."""
    seen = set[str]()
    for hit in ranking:
        yield min(set(hit) - seen, key=lambda memory: (memory not in wanted, memory), default=None)
        seen.update(hit)


def _word(name: str) -> str:
    """Fields end at white space."""
    return quote(name, safe=":", errors="backslashreplace")
