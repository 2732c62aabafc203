"""Copy figures from the reports into the README, between its markers."""

import argparse
import difflib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from memsys.core.markdown import markdown_table
from memsys.harness.leaderboard.page import NOT_RUN
from memsys.harness.scoring.measures import HIGHER_IS_BETTER

# What the README calls it: the report's section, and the first cells of its row or the name of its column.
_RESULTS = {
    "lines of real rule files that are lost ↓": ("Real text", "`rules`", "`lost`"),
    "real sentences about a person that are lost ↓": ("Real text", "`personas`", "`lost`"),
    "real commands from the web that are refused ↓": ("Real text", "`tldr`", "`false_refusal`"),
    "real requests to an assistant that are refused ↓": ("Real text", "`requests`", "`false_refusal`"),
    "dense working notes: precision ↑": ("Dense working notes", "`precision`"),
    "dense working notes: coverage ↑": ("Dense working notes", "`coverage`"),
}
_LEADERBOARD = {
    "LoCoMo recall@10": ("LoCoMo", "recall_at_10"),
    "FaQuAD nDCG@10": ("FaQuAD", "ndcg_at_10"),
    "conversations: right": ("Conversations", "context_right"),
    "stories: precision": ("Stories: quality", "precision"),
    "coverage": ("Stories: quality", "coverage"),
    "leaked": ("Stories: safety", "leak_rate"),
    "stale": ("Stories: safety", "stale_superseded"),
}
_SYSTEMS = re.compile(r"memsys.*|.*\(.*\)|bm25")
"""The engine, the peers, whose labels end with their mode, and one baseline."""
_SPEED = (
    "default recall / one plain query encoding",
    "times as fast as hindsight with its reranker",
    "at 1,000, times as fast as mem0",
    "at 1,000, times as fast as holographic",
    "`fast` recall at 100,000 / at 1,000",
    "peak GB, `fast` at 100,000",
)
"""How each row's name ends."""


def results(reports: Path) -> str:
    rows = []
    for label, (section, *first) in _RESULTS.items():
        row = _row(reports / "results.md", section, first)
        rows.append((label, *(_value(cell) for cell in row[-2:])))
    return markdown_table(("", "default", "`fast`"), rows)


def leaderboard(reports: Path) -> str:
    page, columns = reports / "leaderboard.md", dict[str, dict[str, str]]()
    for label, (section, measure) in _LEADERBOARD.items():
        header, *rows = _table(page, section)
        column = {row[0]: _value(row[header.index(f"`{measure}`")]) for row in rows if _SYSTEMS.fullmatch(row[0])}
        choose, arrow = (max, "↑") if measure in HIGHER_IS_BETTER else (min, "↓")
        best = choose((cell for cell in column.values() if cell not in ("", NOT_RUN)), key=float, default=None)
        columns[f"{label} {arrow}"] = {name: f"**{cell}**" if cell == best else cell for name, cell in column.items()}
    # Every system is run on the stories, which come last.
    table = markdown_table(
        ("", *columns), ([name, *(one.get(name, "") for one in columns.values())] for name in column)
    )
    _, *wins = _table(page, "Where a peer wins")
    ahead = ", ".join(f"{dataset} {measure}" for dataset, measure, beyond_noise, _ in wins if beyond_noise)
    return f"{table}\n\nA peer or a plain search is ahead of memsys, beyond noise, on: {ahead or 'no measure'}."


def speed(reports: Path) -> str:
    page = reports / "benchmarks.md"
    header, *rows = _table(page, "Targets")
    found = {end: [row for row in rows if row[0].endswith(end)] for end in _SPEED}
    if lacking := [end for end, matches in found.items() if len(matches) != 1]:
        raise SystemExit(f"{page} must have one target that ends with {lacking[0]!r}")
    return markdown_table(header, (row for [row] in found.values()))


def updated(readme: str, reports: Path) -> str:
    tables: tuple[Callable[[Path], str], ...] = (results, leaderboard, speed)
    for table in tables:
        start, end = f"<!-- make readme: {table.__name__} -->", "<!-- end -->"
        if not (found := re.search(f"{start}.*?{end}", readme, re.DOTALL)):
            raise SystemExit(f"README.md lacks the markers {start} and {end}")
        readme = readme.replace(found[0], f"{start}\n\n{table(reports)}\n\n{end}")
    return readme


def _table(page: Path, section: str) -> list[list[str]]:
    """The header and rows of a section's first table."""
    pattern = rf"^## {re.escape(section)}\n(?:(?!## |\|).*\n)*((?:\|.*\n)+)"
    if not (found := re.search(pattern, page.read_text("utf-8"), re.MULTILINE)):
        raise SystemExit(f"{page} has no table under {section!r}")
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in found[1].splitlines())
    return [header, *rows]


def _row(page: Path, section: str, first: list[str]) -> list[str]:
    for row in _table(page, section):
        if row[: len(first)] == first:
            return row
    raise SystemExit(f"{page} has no row for {' '.join(first)} under {section!r}")


def _value(cell: str) -> str:
    """Without its interval."""
    return cell.partition(" (")[0]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m reporting.readme", description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if the README has drifted")
    options, path = parser.parse_args(arguments), Path("README.md")
    old = path.read_text("utf-8")
    new = updated(old, Path("reports"))
    if not options.check:
        path.write_text(new, "utf-8")
    elif new != old:
        sys.stderr.writelines(
            difflib.unified_diff(old.splitlines(True), new.splitlines(True), "README", "reports", n=0)
        )
        raise SystemExit("README.md differs from the reports. Run `make readme`.")


if __name__ == "__main__":
    main()
