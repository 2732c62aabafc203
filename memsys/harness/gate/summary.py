"""A verdict in a run's folder: Markdown for a CI summary, JUnit XML, and the head of the report."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from memsys.core.files import write_text
from memsys.core.markdown import literal, markdown_table
from memsys.core.progress import escape_controls
from memsys.harness.gate.verdict import Result, Verdict
from memsys.harness.results.report.pages import render
from memsys.harness.results.runs import JUNIT_FILE, REPORT_FILE, VERDICT_FILE

# Users' text is escaped, so it can hold neither.
_HEADER = re.compile(r'<header class="verdict \w+">.*?</header>', re.DOTALL)
_MEASURES = re.compile(r'<table id="measures">.*?</table>', re.DOTALL)


def as_markdown(verdict: Verdict) -> str:
    lines = [f"## Memory gate: {verdict.headline}"]
    for check in (*verdict.problems, *verdict.excused):
        lines += [
            "",
            f"**`{check.name}`**: {check.summary}",
            "",
            *(f"- {literal(one)}" for one in check.first_examples),
        ]
    if verdict.changes:
        rows = ((f"`{name}`", f"{one.before:.3f}", f"{one.after:.3f}", one) for name, one in verdict.changes.items())
        lines += ["", markdown_table(("measure", "baseline", "this run", "change, with its 95% interval"), rows)]
    return escape_controls("\n".join(lines)) + "\n"


def as_junit(verdict: Verdict) -> str:
    results = [check.result for check in verdict.checks]
    suite = ElementTree.Element(
        "testsuite",
        name="memsys gate",
        tests=str(len(results)),
        failures=str(results.count(Result.REGRESSION)),
        errors=str(results.count(Result.CANNOT_JUDGE)),
    )
    for check in verdict.checks:
        case = ElementTree.SubElement(suite, "testcase", classname="memsys.gate", name=check.name)
        if check.result:
            tag = "failure" if check.result == Result.REGRESSION else "error"
            problem = ElementTree.SubElement(case, tag, message=escape_controls(check.summary))
            problem.text = escape_controls("\n".join(check.examples))
    return ElementTree.tostring(suite, "unicode", xml_declaration=True)


def save(verdict: Verdict, folder: Path) -> None:
    """Write `gate.md` and `gate.xml`, update the report, and add to the job's summary when on GitHub Actions."""
    _show_in_report(verdict, folder)
    write_text(folder / VERDICT_FILE, as_markdown(verdict))
    write_text(folder / JUNIT_FILE, as_junit(verdict))
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(job_summary).open("a", encoding="utf-8") as file:
            file.write(as_markdown(verdict))


def remove(folder: Path) -> None:
    """Take away an earlier verdict, so that it cannot pass for the verdict on what is there now."""
    for name in (VERDICT_FILE, JUNIT_FILE) if folder.is_dir() else ():
        (folder / name).unlink(missing_ok=True)
    _show_in_report(None, folder)


def _show_in_report(verdict: Verdict | None, folder: Path) -> None:
    """In the folder's report, if it has one. None is "not judged"."""
    if not (folder / REPORT_FILE).is_file():
        return
    run = None if verdict is None else verdict.run
    page = (folder / REPORT_FILE).read_text("utf-8", errors="replace")
    page = _HEADER.sub(lambda _: render("verdict.html", run=run, verdict=verdict), page, 1)
    if run:
        table = render("measures.html", run=run, verdict=verdict)
        page = _MEASURES.sub(lambda _: table, page, 1)
    write_text(folder / REPORT_FILE, page)
