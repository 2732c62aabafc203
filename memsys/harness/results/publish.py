"""Write a run's folder."""

from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.evaluate import Evaluation
from memsys.harness.gate import summary
from memsys.harness.gate.baseline import BASELINES
from memsys.harness.results.report.html import write_run_report
from memsys.harness.results.runs import (
    ANSWERS_FILE,
    ANSWERS_SUMMARY_FILE,
    METRICS_FILE,
    REPORT_FILE,
    RESPONSES_FILE,
    write_responses,
)


def clear(folder: Path) -> None:
    """Remove an earlier run's files first, so that the gate can never judge them in place of a run that died."""
    if folder.resolve().is_relative_to(BASELINES.resolve()):
        raise InvalidInputError(f"a run in {folder} would replace its baseline; accept one with `memsys baseline`")
    for name in (METRICS_FILE, RESPONSES_FILE, REPORT_FILE, ANSWERS_FILE, ANSWERS_SUMMARY_FILE):
        (folder / name).unlink(missing_ok=True)
    summary.remove(folder)


def publish(evaluation: Evaluation, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_responses(folder, evaluation.played)
    evaluation.run.write(folder)
    write_run_report(evaluation, folder)
