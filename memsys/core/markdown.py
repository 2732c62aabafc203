"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """No text can leave its cell. A short row is filled with empty cells."""
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        cells = [" ".join(str(cell).split()) for cell in row]
        # A bar that `literal` has escaped stays as it is.
        cells = [re.sub(r"(\\.)|\|", lambda found: found[1] or r"\|", cell) for cell in cells]
        lines.append(f"| {' | '.join(cells + [''] * (len(header) - len(cells)))} |")
    return "\n".join(lines)


def literal(text: str) -> str:
    """Names come from users' files, and must not become links or markup."""
    return re.sub(r"([\\`*\[\]<>|&~!#@$]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.)", r"\\\1", text)
