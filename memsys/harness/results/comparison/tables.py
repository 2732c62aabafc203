"""A comparison as tables: for pandas, a terminal, Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from memsys.core.markdown import literal, markdown_table
from memsys.harness.cases.formats.rows import marked
from memsys.harness.results.comparison.lineup import TEST_COLUMNS, one_line
from memsys.harness.results.comparison.model import Cell, Comparison, Table, figures_of
from memsys.harness.scoring.measures import HIGHER_IS_BETTER, worsening

Rows = list[list[str]]
"""The first is the header."""

# Up to this many measures fit across a page, with a run on each line as papers have them.
_MOST_ACROSS = 5
_MOST_UNSCALED = 5
# LaTeX fails if too many tables wait for a place.
_MOST_FLOATS = 12
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Markup:
    text: Callable[[str], str] = str
    best: str = "{}"
    star: str = "*"
    up: str = ""
    down: str = ""


def _latex_text(text: str) -> str:
    # Two hyphens would be set as a dash.
    return re.sub(r"-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


PLAIN = Markup()
_IN_MARKDOWN = Markup(literal, "**{}**", r"\*", " ↑", " ↓")
_IN_LATEX = Markup(_latex_text, r"\textbf{{{}}}", r"\rlap{$^*$}", r"~$\uparrow$", r"~$\downarrow$")


def as_frame(comparison: Comparison) -> pd.DataFrame:
    rows: dict[tuple[str, str], dict[str, float]] = {}
    for value, measure, label, cell in comparison.cells():
        row = rows.setdefault((value, measure), {})
        row[label] = cell.value
        if cell.test:
            row |= {f"{label} {name}": one for name, one in zip(TEST_COLUMNS, figures_of(cell.test), strict=True)}
    columns = [*comparison.labels, *(f"{label} {name}" for label in comparison.labels[1:] for name in TEST_COLUMNS)]
    index = pd.MultiIndex.from_tuples(list(rows), names=[comparison.column, "measure"])
    frame = pd.DataFrame(list(rows.values()), index, columns, dtype=float)
    return frame if comparison.column else frame.droplevel(0)


def as_csv(comparison: Comparison) -> str:
    """A row for each figure. The byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    tests = [f"change_{name}" if name in ("low", "high") else name for name in TEST_COLUMNS]
    columns = [*(["slice"] if comparison.column else []), "measure", "run", "value", "low", "high", "n", *tests]
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for value, measure, label, cell in comparison.cells():
        row: dict[str, object] = {"slice": marked(one_line(value)), "run": marked(one_line(label))}
        row |= {"measure": measure, "value": cell.value}
        figures = dict(zip(tests, (round(one, 10) for one in figures_of(cell.test)), strict=True)) if cell.test else {}
        writer.writerow(row | dict(cell.estimate or {}) | figures)
    return f"\ufeff{text.getvalue()}"


def as_markdown(comparison: Comparison) -> str:
    parts = [literal(comparison.caption)]
    for title, tables in sections(comparison, _IN_MARKDOWN):
        parts += [f"### {title}"] if title else []
        parts += [markdown_table(header, rows) for header, *rows in tables]
    return "\n\n".join(parts) + "\n"


def as_latex(comparison: Comparison) -> str:
    """The values alone, as a table for each slice."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for number, (title, (values, *_)) in enumerate(sections(comparison, _IN_LATEX)):
        if number and not number % _MOST_FLOATS:
            lines.append(r"\clearpage")
        header, *rows = (" & ".join(row) + r" \\" for row in values)
        columns = "l" + "r" * (len(values[0]) - 1)
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        tabular.append(r"\end{tabular}%")
        if len(columns) > _MOST_UNSCALED:
            tabular = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *tabular, "}"]
        caption = (f"{title}. " if title else "") + _latex_text(comparison.caption)
        lines += [r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{caption}}}", r"\medskip"]
        lines += [*tabular, r"\end{table}"]
    return "\n".join(lines) + "\n"


def sections(comparison: Comparison, markup: Markup = PLAIN) -> Iterator[tuple[str, list[Rows]]]:
    """For each slice: its title, the table of values, and that of the changes if there are any."""
    for value, table in comparison.tables.items():
        title = one_line(f"{comparison.column}: {value} ({comparison.stories[value]} stories)")
        tables = _values(comparison, table, markup), _changes(comparison, table, markup)
        yield markup.text(title) if comparison.column else "", [rows for rows in tables if len(rows) > 1]


def _values(comparison: Comparison, table: Table, markup: Markup) -> Rows:
    is_across = len(comparison.measures) <= _MOST_ACROSS
    rows = [["run" if is_across else "measure", *map(markup.text, comparison.labels)]]
    for measure, cells in table.items():
        texts = {label: _number(cell) for label, cell in cells.items()}
        # As they are shown, so that figures which look equal are marked alike.
        best = min(texts.values(), key=lambda text: worsening(measure, float(text)))
        row = [markup.text(measure) + (markup.up if measure in HIGHER_IS_BETTER else markup.down)]
        for label in comparison.labels:
            text, test = texts.get(label, "-"), cells[label].test if label in cells else None
            text = markup.best.format(text) if text == best and len(set(texts.values())) > 1 else text
            row.append(text + markup.star if test and test.is_significant else text)
        rows.append(row)
    return [list(column) for column in zip(*rows, strict=True)] if is_across else rows


def _changes(comparison: Comparison, table: Table, markup: Markup) -> Rows:
    header = ("run", "measure", "change [95% interval]", "p", "adjusted p", "wins", "ties", "losses")
    rows = [list(header)]
    for label in comparison.labels[1:]:
        for measure, cells in table.items():
            if label in cells and (test := cells[label].test) and test.differs:
                adjusted = f"{test.p_adjusted:.4f}{markup.star if test.is_significant else ''}"
                figures = test.change, f"{test.p:.4f}", adjusted, test.wins, test.ties, test.losses
                rows.append([markup.text(label), markup.text(measure), *map(str, figures)])
    return rows


def _number(cell: Cell) -> str:
    return f"{cell.value:.3f}" if cell.estimate else f"{cell.value:.2f}"
