"""The leaderboard as Markdown."""

from collections.abc import Iterator, Mapping

from memsys.core.markdown import markdown_table
from memsys.engine import Config
from memsys.harness.leaderboard.entries import SEARCH_BASELINES, TUNING_STORIES, Contestant, entries
from memsys.harness.leaderboard.sets import SECTIONS, Section
from memsys.harness.results.pairing import pair_stories, paired_changes
from memsys.harness.results.runs import Run
from memsys.harness.scoring.measures import Change, Estimate, worsening
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.registry import ENGINE

Board = Mapping[Contestant, Mapping[str, Run]]
"""Each entry's runs, by dataset."""

CHART_FILE = "leaderboard.png"
NOT_RUN = "not run"
_PREFACE = """# Leaderboard

`make leaderboard` writes this page from test splits. In brackets is the 95% interval.
[Evaluation](../docs/measures.md) defines the measures, and [the benchmarks](benchmarks.md) compare speed.

- **A peer marked "no LLM" ran without its language-model features**, such as extraction and consolidation. With them,
  it would store other things, and might do much better on conversations, staleness and leaks. A row that had them
  names its model.
- **The conversations and the stories are this project's own**, and memsys was fitted on others of their kind.
- **A peer marked "tuned"** has the cut-off on its scores, `min_score`, that `memsys tune` chose on a sample of
  {tuning_stories} train stories (seed 0). Every other row of a peer has its default cut-off, and most of those drop
  next to nothing. Rankings use no cut-off.
- Mem0's keyword search and entity boost are off, for want of their models, so it ranks as plain vector search does.
- Hindsight is given 20 candidates to rerank, and memsys reranks at most {rerank_depth}. Hindsight's own default of 300
  would find more, at many times the cost.
- `hermes-files` gives each file whole as one hit, so its precision and ranking are not comparable.
- All that embed or rerank use memsys' models. [Peers](../docs/peers.md) says how each is set up.

![The main measures of each system, with their intervals]({chart})
"""
_ON_WINS = "Each peer or search baseline that is ahead of memsys' default config, and by how much, paired by story."


def page(board: Board) -> str:
    local = {entry.name for entry in entries()}
    hosted = ", ".join(f"`{name}`" for name in peers() if name not in local)
    absent = ", ".join(f"`{entry.name}`" for entry in entries() if not entry.uses_llm and entry not in board)
    wins = markdown_table(("set", "measure", "beyond noise", "within noise"), _wins(board))
    sections = {section.title: _scores(board, section) for section in SECTIONS} | {
        "Where a peer wins": f"{_ON_WINS}\n\n{wins}",
        "Versions and settings": markdown_table(("system", "versions", "settings", "lacks"), _set_ups(board))
        + (f"\n\nNot run, and so with no row: {absent}." if absent else "")
        + (f"\n\nNot run against the live service, and so with no score: {hosted}." if hosted else ""),
    }
    depth = Config.load("default").recall.rerank_depth
    preface = _PREFACE.format(tuning_stories=TUNING_STORIES, rerank_depth=depth, chart=CHART_FILE)
    return preface + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())


def figure(number: float, sign: str = "") -> str:
    """A share or a change of one, with no 0 before the point."""
    return f"{number:{sign}.3f}".replace("0.", ".")


def with_interval(one: Estimate | None) -> str:
    return f"{figure(one.value)} ({figure(one.low)}–{figure(one.high)})" if one else ""


def _scores(board: Board, section: Section) -> str:
    dataset, names = section.dataset, section.measures
    rows = (
        [entry.label(runs), *(with_interval(runs[dataset].measures.get(name)) for name in names)]
        if dataset in runs
        else [entry.label(runs), *[NOT_RUN] * len(names)]
        for entry, runs in board.items()
        if entry.takes(dataset)
    )
    return f"{section.about}\n\n{markdown_table(['system', *(f'`{name}`' for name in names)], rows)}"


def _wins(board: Board) -> Iterator[list[str]]:
    for section in SECTIONS:
        changes = dict(_against_memsys(board, section.dataset))
        for name in section.measures:
            beyond_noise, within_noise = list[str](), list[str]()
            for label, of_rival in changes.items():
                if (change := of_rival.get(name)) and worsening(name, change.value) < 0:
                    ahead = within_noise if change.is_noise else beyond_noise
                    ahead.append(f"{label} by {figure(abs(change.value))}")
            if beyond_noise or within_noise:
                yield [f"`{section.dataset}`", f"`{name}`", "; ".join(beyond_noise), "; ".join(within_noise)]


def _against_memsys(board: Board, dataset: str) -> Iterator[tuple[str, dict[str, Change]]]:
    ours = next((runs.get(dataset) for entry, runs in board.items() if entry.name == ENGINE), None)
    for entry, runs in board.items():
        if ours and dataset in runs and (entry.is_peer or entry.name in SEARCH_BASELINES):
            yield entry.label(runs), paired_changes(pair_stories(ours, runs[dataset])[0], seed=0)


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
