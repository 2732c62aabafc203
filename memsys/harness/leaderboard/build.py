"""Run what is missing from the leaderboard, and write its page and chart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.files import write_text
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.leaderboard.chart import draw
from memsys.harness.leaderboard.entries import TUNING_STORIES, Contestant, entries
from memsys.harness.leaderboard.page import CHART_FILE, page
from memsys.harness.leaderboard.sets import SECTIONS, STORIES, held_out
from memsys.harness.systems.parameters import MIN_SCORE

# A reranker's scores crowd near 0, and cosines spread up to 1.
_CUT_OFFS = {MIN_SCORE: {"choices": [0.0001, 0.0003, 0.001, 0.003, 0.01, *(step / 50 for step in range(1, 50))]}}


def build_leaderboard(
    systems: Sequence[str], runs: Path, out: Path, notify: Callable[[str], object], tune: Callable[..., object]
) -> list[str]:
    """With no `systems`, runs all that call no language model. Returns why each one that got no score did not.

    `tune` is `memsys.tune`, which lies in a layer above this.
    """
    named = {entry.name: entry for entry in entries()}
    if unknown := set(systems) - named.keys():
        raise InvalidInputError(f"{min(unknown)!r} is not one of {', '.join(named)}")
    datasets, failures = [held_out(name) for name in dict.fromkeys(one.dataset for one in SECTIONS)], []
    for name in systems or [name for name, entry in named.items() if not entry.uses_llm]:
        entry = named[name]
        try:
            for dataset in datasets:
                if entry.takes(dataset.name) and not entry.finished(dataset, runs):
                    notify(f"{name} on {dataset.name}")
                    params = _tuned(entry, runs / "tuning" / name, tune) if entry.is_tuned else None
                    if failed := entry.run(dataset, runs, params).failed_calls:
                        failures.append(f"{name}: {failed} calls failed on {dataset.name}")
        except MemsysError as error:
            failures.append(f"{name}: {error}")
    board = {
        entry: finished
        for entry in named.values()
        if (finished := {one.name: run for one in datasets if (run := entry.finished(one, runs))})
    }
    if board:
        write_text(out / "leaderboard.md", page(board))
        draw(board, out / CHART_FILE)
        notify(f"Leaderboard: {out / 'leaderboard.md'}")
    return failures


def _tuned(entry: Contestant, folder: Path, tune: Callable[..., object]) -> Path:
    """The file with its best parameters. The study is given no test story."""
    train = load_dataset(STORIES).select("train")
    sample = Random(0).sample(train.stories, min(TUNING_STORIES, len(train.stories)))
    tune(
        replace(train, stories=tuple(sample)),
        entry.system,
        space=_CUT_OFFS,
        config=entry.config,
        trials=len(_CUT_OFFS[MIN_SCORE]["choices"]),
        out=folder,
    )
    return folder / "best.toml"
