"""A verdict as text for a terminal, Markdown for a CI summary, and JUnit XML."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from memsys.harness.gate.rules import Check, Result, Verdict
from memsys.harness.results.report.pages import show_verdict

_EXAMPLES_SHOWN = 5


def headline(verdict: Verdict) -> str:
    return f"{verdict.result.label} ({verdict.basis})"


def as_text(verdict: Verdict) -> str:
    lines = [f"{name:<18} {c.before:.3f} -> {c.after:.3f}  {c}" for name, c in verdict.changes.items()]
    for check in verdict.problems:
        lines += ["", f"{check.name}: {check.summary}", *(f"  {example}" for example in _examples(check))]
    return _printable("\n".join([*lines, "", f"Gate: {headline(verdict)}"]).lstrip())


def as_markdown(verdict: Verdict) -> str:
    lines = [f"## Memory gate: {headline(verdict)}"]
    for check in verdict.problems:
        lines += ["", f"**`{check.name}`**: {check.summary}", "", *(f"- {_literal(one)}" for one in _examples(check))]
    if verdict.changes:
        lines += ["", "| measure | baseline | this run | change, with its 95% interval |", "| --- | --- | --- | --- |"]
        lines += [f"| `{name}` | {c.before:.3f} | {c.after:.3f} | {c} |" for name, c in verdict.changes.items()]
    return _printable("\n".join(lines)) + "\n"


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
            problem = ElementTree.SubElement(case, tag, message=_printable(check.summary))
            problem.text = _printable("\n".join(check.examples))
    return ElementTree.tostring(suite, "unicode", xml_declaration=True)


def save(verdict: Verdict, folder: Path) -> None:
    """Write `gate.md` and `gate.xml`, update the report, and add to the job's summary when on GitHub Actions."""
    show_verdict(verdict, folder)
    (folder / "gate.md").write_text(as_markdown(verdict), "utf-8")
    (folder / "gate.xml").write_text(as_junit(verdict), "utf-8")
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(job_summary).open("a", encoding="utf-8") as file:
            file.write(as_markdown(verdict))


def remove(folder: Path) -> None:
    """Take away an earlier verdict, so that it cannot pass for the verdict on what is there now."""
    for name in ("gate.md", "gate.xml") if folder.is_dir() else ():
        (folder / name).unlink(missing_ok=True)
    show_verdict(None, folder)


def _examples(check: Check) -> list[str]:
    """Each on one line, so that a name or an error cannot pose as the verdict."""
    hidden = len(check.examples) - _EXAMPLES_SHOWN
    shown = [" ".join(example.split()) for example in check.examples[:_EXAMPLES_SHOWN]]
    return shown + [f"and {hidden} more"] * (hidden > 0)


def _literal(text: str) -> str:
    """Names come from users' files, and must not become links or markup."""
    return re.sub(r"([\\`*_\[\]<>|&~!#@:$]|(?<=www)\.)", r"\\\1", text)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]", _escaped, text)


def _escaped(char: re.Match[str]) -> str:
    return ascii(char[0])[1:-1]
