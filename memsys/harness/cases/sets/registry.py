"""Find a dataset by name or path."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.formats.steps import parse_dataset
from memsys.harness.cases.formats.tables import HUB, hub_rows, read_rows
from memsys.harness.cases.model import Dataset, Story
from memsys.harness.cases.sets import built_in, faquad, locomo, longmemeval, memora, presidio, real_text


@dataclass(frozen=True)
class NamedSet:
    summary: str
    load: Callable[[], tuple[Story, ...]]
    is_raw_chat: bool = False
    load_split: Callable[[str], tuple[Story, ...]] | None = None
    """For a set that has every split, and can read one without the others."""


def _in_split_files(name: str, summary: str) -> NamedSet:
    load = partial(built_in.split_files, name)
    return NamedSet(summary, load, load_split=lambda split: load([split]))


NAMED = {
    "stories": _in_split_files("stories", "built in, model-labelled; every measure, in three languages"),
    "fresh": NamedSet("built in, model-labelled; more stories, from another brief", built_in.fresh),
    "chats": NamedSet("built in, model-labelled; extraction from chat", built_in.chats, is_raw_chat=True),
    "notes": _in_split_files("notes", "built in, model-labelled; dense working notes"),
    "diaries": _in_split_files("diaries", "built in, model-labelled; dated diary entries"),
    "preferences": _in_split_files("preferences", "built in, model-labelled; requests that need a preference"),
    "conversations": _in_split_files("conversations", "built in, model-labelled; what the next reply needs"),
    "rules": NamedSet("public, CC0 1.0; the lines of rule files for coding agents", real_text.rules),
    "tldr": NamedSet("public, CC BY 4.0; examples of commands, from the web", real_text.tldr),
    "personas": NamedSet("public, MIT; sentences about invented people", real_text.personas),
    "requests": NamedSet("public, CC BY 3.0; requests to an assistant", real_text.requests),
    "locomo": NamedSet("public, CC BY-NC 4.0; long English chats", locomo.load),
    "longmemeval": NamedSet("public, from your own copy; untested on the real file", longmemeval.load),
    "memora": NamedSet("public, Apache-2.0; chats with updates and deletions", memora.load, is_raw_chat=True),
    "faquad": NamedSet("public, CC BY 4.0; Portuguese paragraphs and questions", faquad.load),
    "presidio": NamedSet("public, MIT; sentences with card, bank and identity numbers", presidio.load),
}


def load_dataset(name_or_path: str, needed: str | None = "all") -> Dataset:
    """Every story of a named set, a case file, a LongMemEval file, a `datasets` folder or a hub address.

    Those may be left out that `Dataset.select(needed)` would drop.
    """
    if named := NAMED.get(name_or_path):
        stories = named.load_split(needed or "dev") if named.load_split and needed != "all" else named.load()
        return Dataset(name_or_path, stories, is_raw_chat=named.is_raw_chat)
    # Only in full, so that a slip in a path never reaches the network.
    if name_or_path.startswith("hf://"):
        name = name_or_path.partition("@")[0].rstrip("/").rpartition("/")[2]
        return parse_dataset(name, hub_rows(name_or_path), name_or_path)
    path = Path(name_or_path)
    if not path.exists():
        hub = f"; for Hugging Face, write {HUB}{name_or_path}" if len(path.parts) == 2 and not path.suffix else ""
        raise InvalidInputError(f"dataset {name_or_path!r} is neither a file nor one of {', '.join(NAMED)}{hub}")
    if longmemeval.is_its_format(path):
        return Dataset(path.stem, longmemeval.read(path))
    return parse_dataset(path.resolve().stem, read_rows(path), str(path))
