"""The commands that list, install and check the systems that can be evaluated."""

import argparse
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from memsys.cli.arguments import Commands, Options, add_command, add_config
from memsys.cli.printing import print_table, printable
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from memsys.harness.systems.contract import About

_SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 0.1, 86400


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "systems", list_systems, "memsys systems install mem0")
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    add_command(actions, "install", install, "memsys systems install mem0").add_argument("name", metavar="NAME")
    parser = add_command(actions, "check", check, "memsys systems check my_agent.memory:make")
    parser.add_argument("name", metavar="NAME", help="whatever --system takes")
    add_config(parser)
    add_timeout(parser)


def add_timeout(parser: argparse.ArgumentParser) -> None:
    about = "the longest that one call may take; default: %(default)g"
    parser.add_argument("--timeout", type=_seconds, default=DEFAULT_TIMEOUT, metavar="SECONDS", help=about)


def print_about(about: "About") -> None:
    versions = [f"{name} {version}" for name, version in about.versions.items()]
    for title, items in (("versions", versions), ("lacks", about.lacks)):
        if items:
            print(f"{title}: {printable(', '.join(items))}")


def list_systems(options: Options) -> None:
    """List the systems that can be evaluated, and what each missing one needs; or install or check one."""
    from memsys.harness.systems import registry

    print_table(("name", "state", "what it is"), registry.list_systems())
    print('\nYour own: module:factory, "exec:COMMAND", or the URL of a memsys server.')


def install(options: Options) -> None:
    """Build a peer's own environment in your cache folder, with pip."""
    from memsys.harness.systems.registry import install_system

    print(install_system(options.name))


def check(options: Options) -> int:
    """Test that a system keeps the harness' contract. Exits with 1 if it does not, and 2 if it cannot start."""
    from memsys.harness.systems.conformance import check_system

    findings, about, log = check_system(options.name, options.config, options.timeout)
    print_table(("check", "result", ""), findings)
    if about:
        print_about(about)
    failed = sum(finding.result == "FAIL" for finding in findings)
    if failed and log:
        print("Its last output:", *map(printable, log.splitlines()), sep="\n  ", file=sys.stderr)
    print(f"{failed} of {len(findings)} checks failed." if failed else "It conforms.")
    return 1 if failed else 0


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if _SHORTEST_TIMEOUT <= float(text) <= _LONGEST_TIMEOUT:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not from {_SHORTEST_TIMEOUT} to {_LONGEST_TIMEOUT} seconds")
