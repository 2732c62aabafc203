"""The commands that list, install and check the systems that can be evaluated."""

import argparse
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from memsys.cli.arguments import Commands, Options, add_command, add_config
from memsys.cli.printing import print_table, printable
from memsys.core.errors import InvalidInputError
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from memsys.harness.results.runs import About

_SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 0.1, 86400
_UNTRIED = "not run against the live service"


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
    from memsys.harness.systems.peers.catalogue import peers
    from memsys.harness.systems.registry import SUMMARIES, registered

    rows = [(name, "ready", summary) for name, summary in SUMMARIES.items()]
    for name, peer in peers().items():
        summary = f"{peer.summary} ({_UNTRIED})" if peer.hosted and _UNTRIED not in peer.summary else peer.summary
        rows.append((name, "not ready" if peer.missing else "ready", summary))
        rows += [("", "", f"  {step}") for step in peer.missing]
    rows += [(name, "registered", entry.value) for name, entry in registered().items()]
    print_table(("name", "state", "what it is"), rows)
    print('\nYour own: module:factory, "exec:COMMAND", or the URL of a memsys server.')


def install(options: Options) -> None:
    """Build a peer's own environment in your cache folder, with pip."""
    from memsys.harness.systems.peers.catalogue import peers
    from memsys.harness.systems.registry import SUMMARIES, registered

    if peer := peers().get(options.name):
        peer.install()
        print(f"{peer.name} is installed. Next: {'; '.join(peer.missing) or f'memsys eval --system {peer.name}'}")
    elif options.name in SUMMARIES or options.name in registered():
        print(f"{options.name} needs no installing.")
    else:
        raise InvalidInputError(f"there is no peer {options.name!r}; the peers are {', '.join(peers())}")


def check(options: Options) -> int:
    """Test that a system keeps the harness' contract. Exits with 1 if it does not, and 2 if it cannot start."""
    from memsys.engine import Config
    from memsys.harness.systems.conformance import conformance
    from memsys.harness.systems.running import running_system
    from memsys.models.cache import OutputCache

    config, cache = Config.load(options.config), OutputCache(on_disk=True)
    with running_system(options.name, config, cache, timeout=options.timeout) as running:
        findings = list(conformance(running))
        log = running.log()
    print_table(("check", "result", ""), findings)
    if running.about:
        print_about(running.about)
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
