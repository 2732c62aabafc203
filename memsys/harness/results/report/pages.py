"""The report's templates, and the part of a report that the gate writes again. It imports no plotting library."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from memsys.harness.results.runs import REPORT_FILE
from memsys.harness.scoring.measures import HIGHER_IS_BETTER

if TYPE_CHECKING:
    from memsys.harness.gate.rules import Verdict

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["higher_is_better"] = ("f1", *HIGHER_IS_BETTER)

# Users' text is escaped, so it can hold neither.
_HEADER = re.compile(r'<header class="verdict \w+">.*?</header>', re.DOTALL)
_MEASURES = re.compile(r'<table id="measures">.*?</table>', re.DOTALL)


def show_verdict(verdict: "Verdict | None", folder: Path) -> None:
    """In the folder's report, if it has one. None is "not judged"."""
    if not (folder / REPORT_FILE).is_file():
        return
    run = verdict.run if verdict else None
    page = (folder / REPORT_FILE).read_text("utf-8", errors="replace")
    page = _HEADER.sub(lambda _: TEMPLATES.get_template("verdict.html").render(run=run, verdict=verdict), page, 1)
    if run:
        table = TEMPLATES.get_template("measures.html").render(run=run, verdict=verdict)
        page = _MEASURES.sub(lambda _: table, page, 1)
    write_report(page, folder)


def write_report(page: str, folder: Path) -> None:
    partial = folder / f"{REPORT_FILE}.partial"
    partial.write_text(page, "utf-8", errors="replace")
    partial.replace(folder / REPORT_FILE)
