"""What several commands' parsers share."""

import argparse
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from platformdirs import user_data_path

from memsys.core.errors import InvalidInputError

if TYPE_CHECKING:
    from memsys.core.records import Scope

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Options = argparse.Namespace


def add_command(
    commands: Commands, name: str, run: Callable[[Options], int | None], example: str
) -> argparse.ArgumentParser:
    """The function's docstring is the command's help. Flags are spelt in full, or a new one could break a script."""
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, epilog=f"Example: {example}", allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def add_config(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("MEMSYS_CONFIG") or "default"
    parser.add_argument("--config", default=default, help="default, fast or a TOML file; default: $MEMSYS_CONFIG")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", default="stories", metavar="NAME_OR_FILE", help="see `memsys datasets`")
    add_config(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a folder under runs/")
    parser.add_argument("--no-cache", action="store_true", help="ignore model outputs cached by earlier runs")
    parser.add_argument("--seed", type=whole_number, default=0)


def add_margins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--margin", type=measure_and_value, action="append", default=[], metavar="MEASURE=NUMBER")


def add_limits(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument(
        "--limit", type=measure_and_value, action="append", default=[], metavar="MEASURE=NUMBER", help=about
    )


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        default=default_store(),
        metavar="PATH_OR_URL",
        help="a SQLite file or a postgresql:// URL; default: $MEMSYS_STORE, or a file in your data folder",
    )
    add_config(parser)


def add_scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--org", default="default")
    parser.add_argument("--user", default="default")
    parser.add_argument("--project")
    parser.add_argument("--session")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def default_store() -> str:
    return os.environ.get("MEMSYS_STORE") or str(user_data_path("memsys", appauthor=False) / "memory.db")


def existing_store(location: str) -> str:
    """A slip in a path should not look like an empty memory."""
    if "://" not in location and not Path(location).expanduser().exists() and location != default_store():
        raise InvalidInputError(f"there is no store at {location}")
    return location


def scope_of(options: Options) -> "Scope":
    from memsys.core.records import Scope

    return Scope(org=options.org, user=options.user, project=options.project, session=options.session)


def moment(text: str) -> datetime:
    """A time with no zone is this machine's, as the person who typed it would mean."""
    try:
        parsed = datetime.fromisoformat(text)
        return parsed if parsed.tzinfo else parsed.astimezone()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T09:30") from None


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def measure_and_value(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form MEASURE=NUMBER") from None
