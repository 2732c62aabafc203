"""Markdown tables."""

from collections.abc import Iterable, Sequence


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """No text can leave its cell. A short row is filled with empty cells."""
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        cells = [" ".join(str(cell).split()).replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells + [''] * (len(header) - len(cells)))} |")
    return "\n".join(lines)
