"""Compare runs with the first of them, and save the tables and the plot."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.files import replacing, write_text
from memsys.core.progress import warn
from memsys.harness.results.comparison import tables
from memsys.harness.results.comparison.lineup import cautions, line_up
from memsys.harness.results.comparison.model import Comparison, NothingToPlotError
from memsys.harness.results.runs import RunOrFolder
from memsys.harness.scoring.findings import Failure
from memsys.harness.scoring.measures import COSTS, LATENCIES, MEASURES

_TABLES = {".md": tables.as_markdown, ".csv": tables.as_csv, ".tex": tables.as_latex}
_SUFFIXES = (*_TABLES, ".png", ".pdf", ".svg")


def compare(
    *runs: RunOrFolder,
    by: str | None = None,
    measures: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """A row for each measure, on the stories that all the runs have; with `by`, for each value of that column too.

    There is a column for each run. Then, for each run but the first, come its paired change from the first with the
    95% interval, the test of that change, and the stories that it wins, ties and loses.
    """
    return tables.as_frame(compare_and_save(runs, by, measures, out)[0])


def compare_and_save(
    runs: Sequence[RunOrFolder], by: str | None, measures: Sequence[str] | None, out: str | PathLike[str] | None
) -> tuple[Comparison, list[Path]]:
    files = [] if out is None else _files(checks.path("out", out))
    chosen, compared = _chosen(measures), line_up(runs)
    has_plot = any(file.suffix.lower() not in _TABLES for file in files)
    for caution in cautions(compared, has_times=has_plot or any(name in LATENCIES for name in chosen)):
        warn(caution)
    comparison = Comparison.of(compared, by, chosen)
    for place, file in enumerate(files):
        try:
            _save(comparison, file)
        except NothingToPlotError as error:
            if not place:
                raise
            # An earlier plot would pass for that of the tables beside it.
            for picture in files[place:]:
                picture.unlink(missing_ok=True)
            warn(str(error))
            return comparison, files[:place]
    return comparison, files


def failures_only_in(comparison: Comparison, place: int) -> list[tuple[str, Failure]]:
    """Those of one of two runs, with their stories."""
    own, other = comparison.runs[place], comparison.runs[1 - place]
    return [
        (name, failure)
        for name, partner in zip(own.stories, other.stories, strict=True)
        for failure in own.run.stories[name].failures_not_in(other.run.stories[partner])
    ]


def _chosen(measures: Sequence[str] | None) -> list[str]:
    names = [measures] if isinstance(measures, str) else () if measures is None else measures
    return list(dict.fromkeys(checks.choice("a measure", name, (*MEASURES, *COSTS)) for name in names))


def _files(out: Path) -> list[Path]:
    if out.is_dir() or not (out.exists() or out.suffix[1:].isalpha()):
        return [out / f"comparison{suffix}" for suffix in _SUFFIXES]
    if out.suffix.lower() not in _SUFFIXES:
        raise InvalidInputError(f"{out}: give a folder, or a file that ends in one of {', '.join(_SUFFIXES)}")
    return [out]


def _save(comparison: Comparison, file: Path) -> None:
    if table := _TABLES.get(file.suffix.lower()):
        write_text(file, table(comparison))
    else:
        from memsys.harness.results.comparison.plot import as_picture  # Matplotlib is slow to import

        picture = as_picture(comparison, file.suffix.lower()[1:])
        with replacing(file, is_private=False) as partial:
            partial.write_bytes(picture)
