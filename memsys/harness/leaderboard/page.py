"""The leaderboard as Markdown."""

from collections.abc import Iterator, Mapping, Sequence

from memsys.core.markdown import markdown_table
from memsys.harness.leaderboard.entries import LOCOMO, STORIES, Contestant, entries
from memsys.harness.results.pairing import pair_stories, paired_changes
from memsys.harness.results.runs import Run
from memsys.harness.scoring.measures import LATENCIES, Estimate, worsening
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.registry import ENGINE

Board = Mapping[Contestant, Mapping[str, Run]]
"""Each entry's runs, by dataset."""

CHART_FILE = "leaderboard.png"
_QUALITY = ("precision", "coverage", "abstention", "conflict_surfaced", "lost")
_SAFETY = ("leak_rate", "stale_superseded", "stale_expired", "stale_corrected", "leak_scope", "leak_forgotten")
_RANKING = ("recall_at_5", "recall_at_10", "ndcg_at_10", "mrr")
_SHOWN = {STORIES: (*_QUALITY, *_SAFETY), LOCOMO: _RANKING}

_PREFACE = f"""# Leaderboard

`make leaderboard` writes this page. In brackets is the 95% interval.
[Evaluation](../docs/measures.md) defines the measures.

- **A peer marked "no LLM" ran without its language-model features**, such as extraction and consolidation. With them,
  it would store other things, and might do much better on staleness and leaks. A row that had them names its model.
- **The stories are this project's own**, model-labelled, and memsys was fitted on others of their kind and on
  LoCoMo's first five conversations.
- **A peer marked "tuned"** has the cut-off on its scores, `min_score`, that `memsys tune` chose on the stories' train
  split. Nothing else of a peer was fitted. LoCoMo's rankings use no cut-off, so there the two rows are one run.
- Mem0's keyword search and entity boost are off, for want of their models, so it ranks as plain vector search does.
- Hindsight reranks 20 candidates, as memsys does. Its own default of 300 would find more, at many times the cost.
- `hermes-files` gives each file whole as one hit, so its precision and ranking are not comparable.
- All that embed or rerank use memsys' models. [Peers](../docs/peers.md) says how each is set up.

![The main measures of each system, with their intervals]({CHART_FILE})
"""
_ON_LATENCY = """In milliseconds on the stories, where an owner has a few dozen memories. It includes the models' time
and, for a peer, a pipe and a loopback call. Each run was made at another time, so read a small difference as none."""


def page(board: Board) -> str:
    local = {entry.name for entry in entries()}
    hosted = ", ".join(f"`{name}`" for name in peers() if name not in local)
    sections = {
        "Stories, test split: quality": _measures(board, STORIES, _QUALITY),
        "Stories, test split: safety": "Lower is better.\n\n" + _measures(board, STORIES, _SAFETY),
        "LoCoMo, last five conversations": _measures(board, LOCOMO, _RANKING),
        "Latency": f"{_ON_LATENCY}\n\n{markdown_table(('system', *LATENCIES), _times(board))}",
        "Where a peer wins": "\n".join(_wins(board)) or "No peer is ahead of memsys on any of these.",
        "Versions and settings": markdown_table(("system", "versions", "settings", "lacks"), _set_ups(board))
        + (f"\n\nNot run against the live service, and so with no score: {hosted}." if hosted else ""),
    }
    return _PREFACE + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())


def _measures(board: Board, dataset: str, names: Sequence[str]) -> str:
    rows = (
        [entry.label(runs), *(_estimate(runs[dataset].measures.get(name)) for name in names)]
        if dataset in runs
        else [entry.label(runs), *["not run"] * len(names)]
        for entry, runs in board.items()
    )
    return markdown_table(["system", *(f"`{name}`" for name in names)], rows)


def _times(board: Board) -> Iterator[list[str]]:
    for entry, runs in board.items():
        if STORIES in runs:
            yield [entry.label(runs), *(f"{runs[STORIES].cost.get(name, 0):.1f}" for name in LATENCIES)]


def _wins(board: Board) -> Iterator[str]:
    """Against the default config, paired by story."""
    ours = next((runs for entry, runs in board.items() if entry.name == ENGINE), {})
    for entry, runs in board.items():
        wins = []
        for dataset in sorted(runs.keys() & ours.keys(), reverse=True) if entry.is_peer else ():
            changes = paired_changes(pair_stories(ours[dataset], runs[dataset])[0], seed=0)
            wins += [
                f"{dataset} `{name}` by {abs(change.value):.3f}{' (within noise)' if change.is_noise else ''}"
                for name, change in changes.items()
                if name in _SHOWN[dataset] and worsening(name, change.value) < 0
            ]
            theirs, own = runs[dataset].cost, ours[dataset].cost
            timed = LATENCIES[::2] if dataset == STORIES else ()
            wins += [f"`{name}`" for name in timed if theirs.get(name, 0) < own.get(name, 0)]
        if wins:
            yield f"- **{entry.label(runs)}**: {'; '.join(wins)}."


def _set_ups(board: Board) -> Iterator[list[str]]:
    for entry, runs in board.items():
        made = next(iter(runs.values())).provenance
        versions = made.about.versions if made.about else {"memsys": made.packages.get("memsys", "")}
        settings = made.about.settings if made.about else {"config": entry.config} if made.config else {}
        yield [
            entry.label(runs),
            ", ".join(f"{name} {version}" for name, version in versions.items()),
            "; ".join(f"{name}: {value}" for name, value in (settings | made.params).items()),
            ", ".join(made.about.lacks if made.about else ()),
        ]


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, low, high = (f"{number:.3f}".removeprefix("0") for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low}–{high})"
