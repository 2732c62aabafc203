"""The results as Markdown."""

from collections.abc import Iterator

from benchmarks.causes import CAUSES
from benchmarks.results import LONG, OURS, PLAIN, SHORT_BYTES, Results
from benchmarks.targets import Target, targets
from memsys.core.markdown import markdown_table


def page(results: Results) -> str:
    parts = results.parts
    commits = sorted({part.commit for part in parts.values()})
    minutes = sum(part.seconds for part in parts.values()) / 60
    header = ("work", "target", "measured", "verdict", "from", f"with the peer on {OURS}")
    notes = [note for part in parts.values() for note in part.notes]
    notes += [f"**The part *{name}* failed:** {part.error}" for name, part in parts.items() if part.error]
    blocks = [
        "# Benchmarks",
        f"Written by `make bench` at {', '.join(commits)}, in {minutes:.0f} minutes. Machine: {results.machine}.",
        "## Targets",
        "Each ratio is taken within one run. Under *from* are the figures behind it, with memsys' own first.",
        markdown_table(header, map(_row, targets(results))),
        "\n".join(_causes(results)),
        *_features(results),
        "## Method",
        "\n".join(f"- {' '.join(line.split()).rstrip('.')}." for line in (*_method(results), *notes)),
        *(part.section.strip() for part in parts.values()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(target: Target) -> list[str]:
    measured, verdict = target.measured, target.verdict
    source = ", ".join(f"{_number(one)} {measured.unit}" for one in measured.source if one is not None)
    return [
        target.work,
        f"{target.sign} {target.limit:g}",
        _number(measured.value),
        f"**{verdict}**" if verdict == "missed" else verdict,
        "" if measured.value is None else source,
        _number(measured.on_our_runtime),
    ]


def _causes(results: Results) -> Iterator[str]:
    missed = [target.work for target in targets(results) if target.verdict == "missed"]
    for part, cause in CAUSES.items():
        if works := [work for work in missed if part in work]:
            yield f"- **Missed: {'; '.join(works)}.** {cause}."


def _features(results: Results) -> list[str]:
    if not (part := results.parts.get("features")) or not part.raw:
        return []
    sizes, interfaces = (results.sizes.small, results.sizes.medium), part.raw["interfaces"]

    def cell(row: str, interface: str) -> str:
        times = [results.value(f"{row}: {interface} at {size:,}") for size in sizes]
        return "" if None in times else " → ".join(map(_number, times))

    return [
        "## Features",
        f"Milliseconds at {sizes[0]:,} memories → at {sizes[1]:,}. A cell is empty where the interface lacks the "
        f"feature. A short text is a sentence, and a long one has {LONG:,} characters. `extract` gets one turn. The "
        "command line starts a process for each call, and is timed once. In Hermes, `context` is the provider's "
        "prefetch, and `extract` is its work after a turn, which Hermes does not wait for.",
        markdown_table(
            ("feature", *interfaces), ([row, *(cell(row, one) for one in interfaces)] for row in part.raw["rows"])
        ),
    ]


def _method(results: Results) -> list[str]:
    sizes = results.sizes
    return [
        f"""Times are medians, on the default preset with {sizes.small:,} memories in SQLite unless a row says
        otherwise. Systems take turns in shuffled rounds, with the same mix of query lengths and no cached model
        output. A short query has at most {SHORT_BYTES} bytes. A plain encoding is one on {PLAIN}""",
        f"""Texts come from the test splits, which the engine was neither trained nor tuned on: two thirds from the
        built-in sets, in English, Portuguese and Chinese, and a third from `rules`, `tldr`, `personas` and `locomo`,
        as do the long texts. {sizes.imported:,} are imported. Past those, a memory joins two short ones and has the
        mean of their vectors""",
        f"""A peer is timed inside its own process, with no language model. It gets the same embedder and reranker over
        loopback HTTP, on plain {PLAIN} as it would run a local model. The last column puts them on {OURS} instead.
        Holographic uses no model. Hindsight reranks only against the default, and 20 candidates, not its usual 300""",
        f"""A first recall includes opening the store and loading the model; a few memories are {sizes.few}. That row,
        and those of owners, imports and servers, use `fast`. For its peak, a new process writes
        {sizes.served // 2} times and recalls {sizes.served} times; the limits are the figures at 66bfd3e""",
        f"""`extract` gets {sizes.messages} and {10 * sizes.messages} messages. The harness plays the
        {sizes.stories} stories of `make eval` and ten copies of them on `recent`, whose many failures make a large
        report, which Chromium loads and paints. The outside system is SQLite's full-text search, in the harness'
        process and with no wait for the disk. `make eval` plays those stories at both commits""",
    ]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
