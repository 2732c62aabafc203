"""The datasets that ship with memsys."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from memsys.harness.cases.formats.steps import parse_stories
from memsys.harness.cases.formats.tables import read_rows
from memsys.harness.cases.model import SPLITS, Step, Story, stories_of

_PACKAGE = Path(__file__).parents[3]
# A wheel carries the folder inside the package; a checkout has it beside the package.
BUILT_IN = _PACKAGE / "_datasets" if (_PACKAGE / "_datasets").is_dir() else _PACKAGE.parent / "datasets"
_START = datetime(2026, 1, 1, tzinfo=UTC)


def read_table(folder: str, name: str) -> list[dict[str, Any]]:
    return [row.cells for row in read_rows(BUILT_IN / folder / f"{name}.jsonl")]


def split_files(name: str, splits: Sequence[str] = SPLITS) -> tuple[Story, ...]:
    rows = [row for split in splits for row in read_rows(BUILT_IN / name / f"{split}.jsonl")]
    return parse_stories(rows, name)


def fresh() -> tuple[Story, ...]:
    return parse_stories(read_rows(BUILT_IN / "fresh" / "cases.jsonl"), "fresh")


def chats() -> tuple[Story, ...]:
    """A message with nothing durable is `trivial`. Any other is asked for at once, in its own words."""
    steps = []
    for number, row in enumerate(read_table("chats", "chats")):
        is_durable = row["label"] != "none"
        said = Step(
            case=row["chat"],
            op="write",
            at=_START + timedelta(minutes=number),
            user="user",
            session=row["chat"],
            id=f"m{number}",
            text=row["content"],
            type="turn",
            source="user" if row["role"] == "user" else "agent",
            consent=True,
            label="keep" if is_durable else "trivial",
            split=row["split"],
            lang=row["lang"],
            extra={"role": row["role"]},
        )
        steps.append(said)
        if is_durable:
            steps.append(said.model_copy(update={"op": "query", "id": f"q{number}", "relevant": (said.id,)}))
    return stories_of(steps)
