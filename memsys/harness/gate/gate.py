"""The stage's entry point: judge a run, and leave the verdict in its folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.harness.gate import summary
from memsys.harness.gate.baseline import find
from memsys.harness.gate.placing import unplaced_checks
from memsys.harness.gate.rules import apply_rules
from memsys.harness.gate.verdict import Check, Result, Verdict
from memsys.harness.results.runs import METRICS_FILE, Run, RunOrFolder


def gate(
    run: RunOrFolder,
    baseline: RunOrFolder | None = None,
    *,
    margins: Mapping[str, float] | None = None,
    limits: Mapping[str, float] | None = None,
) -> Verdict:
    """Judge a run by its baseline and limits. By default the baseline is the one under `reports/baseline/`."""
    if folder := _folder_of(run):
        summary.remove(folder)
    try:
        check_apart(run, baseline)
        run = Run.load(run)
        accepted = find(run) if baseline is None else Run.load(baseline)
        if accepted and (own := run.provenance.budget) != (other := accepted.provenance.budget):
            raise InvalidInputError(f"the run has {own}, and its baseline {other}; evaluate them alike")
        verdict = apply_rules(run, accepted, margins, limits)
        verdict = replace(verdict, checks=[*unplaced_checks(run, accepted, limits or {}), *verdict.checks])
    except InvalidInputError as error:
        if folder and (folder / METRICS_FILE).exists():
            summary.save(Verdict([Check("input", Result.CANNOT_JUDGE, "not valid", [str(error)])]), folder)
        raise
    if folder:
        summary.save(verdict, folder)
    return verdict


def check_apart(run: RunOrFolder, baseline: RunOrFolder | None) -> None:
    own, other = _folder_of(run), None if baseline is None else _folder_of(baseline)
    if run is baseline or (own and other and own.resolve() == other.resolve()):
        raise InvalidInputError(
            f"{own or 'one object'} is both the run and its baseline, so nothing could ever regress"
        )


def _folder_of(run: RunOrFolder) -> Path | None:
    return run.folder if isinstance(run, Run) else checks.path("a run", run)
