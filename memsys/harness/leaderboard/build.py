"""Run what is missing from the leaderboard, and write its page and chart."""

from collections.abc import Callable, Sequence
from pathlib import Path

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.files import write_text
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.leaderboard.chart import draw
from memsys.harness.leaderboard.entries import LOCOMO, STORIES, entries
from memsys.harness.leaderboard.page import CHART_FILE, page


def build_leaderboard(systems: Sequence[str], runs: Path, out: Path, notify: Callable[[str], object]) -> list[str]:
    """With no `systems`, runs all that call no language model. Returns why each one that got no score did not."""
    named = {entry.name: entry for entry in entries()}
    if unknown := set(systems) - named.keys():
        raise InvalidInputError(f"{min(unknown)!r} is not one of {', '.join(named)}")
    datasets, failures = [load_dataset(name).select("test") for name in (STORIES, LOCOMO)], []
    for name in systems or [name for name, entry in named.items() if not entry.uses_llm]:
        try:
            for dataset in datasets:
                if not named[name].finished(dataset, runs):
                    notify(f"{name} on {dataset.name}")
                    if failed := named[name].run(dataset, runs).failed_calls:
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
