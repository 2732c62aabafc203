"""The `memsys` command: argument parsing and printing. Commands import their work late, so `--help` is instant."""

import argparse
import io
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from memsys.cli import answering, evaluating, hermes, operating, remembering, researching, resources, serving, systems
from memsys.cli.printing import escaping_output
from memsys.core.errors import MemsysError

_FAILED, _INTERRUPTED = 2, 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "memsys", description="Measure, tune and gate the long-term memory of AI agents.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"memsys {version('memsys')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (evaluating, answering, systems, researching, resources, remembering, operating, serving, hermes):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Any failure exits with 2, because 1 is the gate's word for a regression."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with escaping_output():
        options = build_parser().parse_args(arguments)
        try:
            return int(options.run(options) or 0)
        except (MemsysError, OSError) as error:
            print(f"memsys: {error}", file=sys.stderr)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except Exception:
            traceback.print_exc()
    return _FAILED
