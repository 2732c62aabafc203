"""The results as Markdown."""

from collections.abc import Sequence

import numpy as np

from benchmarks.results import OURS, PLAIN, Part, Results
from benchmarks.targets import Target, targets
from memsys.core.markdown import markdown_table

_METHOD = f"""\
- Memories and queries are seeded, distinct, and in English, Portuguese and Chinese, from the train data. Past its \
written texts, a memory joins two short ones. A tenth of the queries get a date. Stores are files under `runs/`.
- The systems take turns in shuffled rounds, with a pause and an untimed call before each turn. All get the same mix \
of query lengths. No query is asked twice in a process, and no timed call uses a cached model output.
- A peer is timed inside its own process, with no language model. It gets the same embedder and reranker over \
loopback HTTP, which is charged to it, and is timed twice: with them on plain {PLAIN}, as it would run a local model, \
and on {OURS} (8-bit queries included, where memsys uses them), which leaves only the difference between the \
engines. Holographic uses no model.
- Against `fast`, Hindsight's reranker is off. Against the default, it reranks 20 candidates, not its default 300. \
Peers are filled by their bulk calls."""


def page(results: Results) -> str:
    commits = sorted({part.commit for part in results.parts.values()})
    minutes = sum(part.seconds for part in results.parts.values()) / 60
    header = ("work", "target", "measured", "verdict", f"with the peer on {OURS}", "verdict")
    blocks = [
        "# Benchmarks",
        f"Written by `make bench` at {', '.join(commits)}, in {minutes:.0f} minutes. Machine: {results.machine}.",
        "## Targets",
        f"Times are medians. Under *measured*, a peer's models run on plain {PLAIN}.",
        _table(header, [_row(target) for target in targets(results)]),
        "## Method",
        _METHOD,
        *(block for name, part in results.parts.items() for block in _section(name, part)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(target: Target) -> list[str]:
    cells = [target.work, f"{target.sign} {target.limit:g}"]
    for value in target.measured:
        verdict = target.verdict(value)
        cells += ["" if value is None else _number(value), f"**{verdict}**" if verdict == "missed" else verdict]
    return cells


def _section(name: str, part: Part) -> list[str]:
    if part.section:
        return [part.section.strip()]
    timings = [
        (label, str(len(times)), *(_number(float(ms)) for ms in np.percentile(times, (50, 95))))
        for label, times in part.timings.items()
    ]
    notes = [*part.notes, *([f"**This part failed:** {part.error}"] if part.error else [])]
    return [
        f"## {name.capitalize()}",
        _table(("timing", "calls", "p50, ms", "p95, ms"), timings),
        _table(("figure", "value"), [(label, _number(value)) for label, value in part.figures.items()]),
        "\n".join(f"- {' '.join(note.split()).rstrip('.')}." for note in notes),
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return markdown_table(header, rows) if rows else ""
