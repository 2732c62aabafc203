"""Judge the run in a folder, and leave the verdict there."""

from collections.abc import Mapping
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.gate import baseline, summary
from memsys.harness.gate.rules import Check, Result, Verdict, gate
from memsys.harness.results.runs import METRICS_FILE, Run


def judge_folder(
    folder: Path, baseline_folder: Path | None, margins: Mapping[str, float], limits: Mapping[str, float]
) -> Verdict:
    summary.remove(folder)
    try:
        check_apart(folder, baseline_folder)
        run = Run.read(folder)
        before = Run.read(baseline_folder) if baseline_folder else baseline.find(run)
        verdict = gate(run, before, margins, limits, folder=str(folder))
    except InvalidInputError as error:
        if (folder / METRICS_FILE).exists():
            summary.save(Verdict([Check("input", Result.CANNOT_JUDGE, "not valid", [str(error)])]), folder)
        raise
    summary.save(verdict, folder)
    return verdict


def check_apart(folder: Path, baseline_folder: Path | None) -> None:
    if baseline_folder and baseline_folder.resolve() == folder.resolve():
        raise InvalidInputError(f"{folder} holds both the run and its baseline, so nothing could ever regress")
