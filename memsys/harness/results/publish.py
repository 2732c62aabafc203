"""The stage's entry point: write a run's folder."""

import time
import uuid
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.replay.calls import Played
from memsys.harness.results import runs
from memsys.harness.results.report.html import write_run_report


def new_run_folder() -> Path:
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")


def clear(folder: Path) -> None:
    """Remove an earlier run's files first, so that the gate can never judge them in place of a run that died."""
    if folder.resolve().is_relative_to(runs.BASELINES.resolve()):
        raise InvalidInputError(f"a run in {folder} would replace its baseline; accept one with `memsys baseline`")
    if folder.is_file():
        raise InvalidInputError(f"{folder} is a file, and a run needs a folder")
    for name in runs.FILES:
        (folder / name).unlink(missing_ok=True)


def publish(run: runs.Run, played: Played, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    runs.write_responses(folder, played)
    runs.write_lines(folder / runs.QUERIES_FILE, run.query_rows or ())
    runs.write_lines(folder / runs.SLICES_FILE, (count._asdict() for count in run.slice_counts or ()))
    run.write(folder)
    write_run_report(run, played, folder)
