"""The arguments and options that several commands take."""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import parse_qsl

from platformdirs import user_data_path
from typer import Argument, BadParameter, Option

from memsys.core.errors import InvalidInputError
from memsys.core.locations import is_url, split_schema

if TYPE_CHECKING:
    from memsys.core.records import Scope
    from memsys.engine import Memory


def time_option(help: str) -> Any:
    return Option(parser=_moment, metavar="TIME", help=help)


def bounds_option(help: str) -> Any:
    """It gives pairs of a measure and a number."""
    return Option(parser=_bound, metavar="MEASURE=NUMBER", help=help)


def _moment(text: str) -> datetime:
    """A time with no zone is in this machine's zone."""
    try:
        parsed = datetime.fromisoformat(text)
        return parsed if parsed.tzinfo else parsed.astimezone()
    except (ValueError, OverflowError):
        raise BadParameter(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T09:30") from None


def _workers(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _bound(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise BadParameter(f"{text!r} is not of the form MEASURE=NUMBER") from None


ConfigName = Annotated[str, Option(envvar="MEMSYS_CONFIG", help="default, fast or a TOML file")]
Json = Annotated[bool, Option("--json", help="print JSON")]
Consent = Annotated[bool, Option("--consent", help="keep it even if it is sensitive")]
MostShown = Annotated[int, Option("-k", min=0, metavar="N", help="the most to show")]
OutputFile = Annotated[Path | None, Argument(help="default: print it")]
RunFolder = Annotated[Path, Argument(metavar="RUN_DIR")]
DatasetName = Annotated[str, Option(metavar="NAME_OR_FILE", help="the labelled cases; see `memsys datasets`")]
OutFolder = Annotated[Path | None, Option(metavar="DIR", help="default: a folder under runs/")]
NoCache = Annotated[bool, Option("--no-cache", help="ignore model outputs cached by earlier runs")]
Seed = Annotated[int, Option(min=0, metavar="N")]
Margins = Annotated[list[Any] | None, bounds_option("how much worse than the baseline a measure may be")]
SystemName = Annotated[str | None, Option(help="from `memsys systems`; or module:factory, exec:COMMAND, a URL")]
ParamTexts = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="for the system; the value is TOML or text")]
AnswerK = Annotated[int, Option("--k", "-k", min=1, metavar="N", help="the most hits in an answer")]
MaxTokens = Annotated[int | None, Option(min=1, metavar="N", help="the most tokens in an answer's hits")]
WorkerCount = Annotated[Any, Option(parser=_workers, metavar="N", help="processes; auto: as many as fit")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="the longest that one call may take")]


@dataclass(frozen=True)
class StoreOptions:
    store: Annotated[
        str | None,
        Option(
            envvar="MEMSYS_STORE",
            metavar="PATH_OR_URL",
            help="a SQLite file or a postgresql:// URL; default: a file in your data folder",
        ),
    ] = None
    config: ConfigName = "default"

    @property
    def location(self) -> str:
        return _default_store() if self.store is None else self.store

    def existing(self) -> str:
        """A mistyped path must not look like an empty store."""
        location = self.location
        if not is_url(location) and not Path(location).expanduser().exists() and location != _default_store():
            raise InvalidInputError(f"there is no store at {location}")
        return location

    def open(self, *, create: bool = False, any_embedder: bool = False) -> "Memory":
        from memsys.engine import Config, Memory

        opener = Memory if any_embedder else Memory.open
        return opener(self.location if create else self.existing(), Config.load(self.config))


@dataclass(frozen=True)
class PersonOptions(StoreOptions):
    org: str = "default"
    user: str = "default"
    project: str | None = None
    session: str | None = None

    @property
    def scope(self) -> "Scope":
        from memsys.core.records import Scope

        return Scope(org=self.org, user=self.user, project=self.project, session=self.session)


def _default_store() -> str:
    return os.environ.get("MEMSYS_STORE") or str(user_data_path("memsys", appauthor=False) / "memory.db")


def store_key(location: str) -> str:
    """Equal for two spellings of one store, such as URLs with different roles or passwords."""
    if not is_url(location):
        return str(Path(location).expanduser().resolve())
    place, _, query = re.sub(r"^\w+://([^/]*@)?", "", location).partition("?")
    given = dict(parse_qsl(query))
    parts = [place, *(given.get(name, "") for name in ("host", "hostaddr", "port", "dbname", "service"))]
    return hashlib.sha256("\n".join([*parts, split_schema(location)[1]]).encode()).hexdigest()[:12]


def check_exclusive(given: dict[str, object], *, required: bool = False) -> None:
    count = sum(value is not None and value is not False for value in given.values())
    if count > 1 or (required and not count):
        raise InvalidInputError(f"give {'exactly' if required else 'at most'} one of {', '.join(given)}")
