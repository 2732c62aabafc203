"""What several commands' parsers share."""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Options = argparse.Namespace


def add_command(
    commands: Commands, name: str, run: Callable[[Options], int | None], example: str
) -> argparse.ArgumentParser:
    """The function's docstring is the command's help."""
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__, epilog=f"Example: {example}")
    parser.set_defaults(run=run)
    return parser


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="default", help="default, fast or a TOML file")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", default="stories", metavar="NAME_OR_FILE", help="see `memsys datasets`")
    add_config(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a folder under runs/")
    parser.add_argument("--no-cache", action="store_true", help="ignore model outputs cached by earlier runs")
    parser.add_argument("--seed", type=whole_number, default=0)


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


def new_run_folder() -> Path:
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
