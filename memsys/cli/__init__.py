"""The `memsys` command: parsing and printing. Commands import their work late, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Exit, Option, TyperException
from typer.core import TyperGroup
from typer.main import get_group

from memsys.cli import evaluating, hermes, operating, remembering, researching, resources, serving
from memsys.cli.parsing import Commands
from memsys.cli.printing import escaping_output, print_error
from memsys.core.errors import MemsysError

_FAILED, _INTERRUPTED = 2, 130


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"memsys {version('memsys')}")
        raise Exit


def _memsys(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Measure, tune and gate the long-term memory of AI agents."""


def root_command() -> TyperGroup:
    root = Commands()
    root.callback(epilog="`memsys COMMAND --help` has an example.")(_memsys)
    for module in (evaluating, resources, researching, remembering, operating, serving, hermes):
        root.add_typer(module.commands)
    return get_group(root)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        atexit.register(gc.freeze)  # or a tenth of a command's time goes to freeing what the process' end frees anyway
    root, words = root_command(), list(sys.argv[1:] if arguments is None else arguments)

    def invoke() -> int:
        with root.make_context("memsys", words, help_option_names=["-h", "--help"]) as context:
            return int(root.invoke(context) or 0)

    return exit_status(invoke)


def exit_status(command: Callable[[], int]) -> int:
    """Any failure gives 2, because 1 means a regression. Typer's own `main` gives 1 for a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with escaping_output():
        try:
            return command()
        except Exit as stop:
            return stop.exit_code
        except TyperException as error:
            failed = getattr(error, "ctx", None)
            print_error(f"{error.format_message()}\nSee `{failed.command_path if failed else 'memsys'} --help`.")
        except (MemsysError, OSError) as error:
            print_error(str(error))
        except KeyboardInterrupt:
            return _INTERRUPTED
        except Exception:
            traceback.print_exc()
    return _FAILED
