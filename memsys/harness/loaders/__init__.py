"""Find a dataset by name or path."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from memsys.engine.errors import InvalidInputError
from memsys.harness.cases import Dataset, Story
from memsys.harness.loaders import faquad, locomo, memora
from memsys.harness.loaders.steps import parse_stories
from memsys.harness.loaders.tables import read_rows

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the folder inside the package; a checkout has it beside the package.
BUILT_IN = _PACKAGE / "_datasets" if (_PACKAGE / "_datasets").is_dir() else _PACKAGE.parent / "datasets"


@dataclass(frozen=True)
class NamedSet:
    summary: str
    load: Callable[[], tuple[Story, ...]]
    is_raw_chat: bool = False


def _read(path: Path) -> tuple[Story, ...]:
    return parse_stories(read_rows(path), str(path))


NAMED = {
    "stories": NamedSet("built in; model-labelled stories in three languages", lambda: _read(BUILT_IN / "stories")),
    "locomo": NamedSet("public, CC BY-NC 4.0; long English chats", locomo.load),
    "memora": NamedSet("public, Apache-2.0; chats with updates and deletions", memora.load, is_raw_chat=True),
    "faquad": NamedSet("public, CC BY 4.0; Portuguese paragraphs and questions", faquad.load),
}


def load_dataset(name_or_path: str) -> Dataset:
    """Every story of a named set, a case file or a `datasets` folder."""
    if named := NAMED.get(name_or_path):
        return Dataset(name_or_path, named.load(), is_raw_chat=named.is_raw_chat)
    path = Path(name_or_path)
    if not path.exists():
        raise InvalidInputError(f"dataset {name_or_path!r} is neither a file nor one of {', '.join(NAMED)}")
    return Dataset(path.resolve().stem, _read(path))
