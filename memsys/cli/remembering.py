"""The commands for one person's memories."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from memsys.cli.arguments import (
    Commands,
    Options,
    add_command,
    add_json,
    add_scope,
    add_store,
    existing_store,
    moment,
    scope_of,
    whole_number,
)
from memsys.cli.printing import print_json, print_json_file, print_table, printable, say
from memsys.core.clock import local_date, local_now
from memsys.core.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from memsys.core.records import Outcome, Record
    from memsys.engine import Memory

_SIGNALS_SHOWN = 8
_SHORTEST_ID = 8


def add_commands(commands: Commands) -> None:
    def add(name: str, run: Callable[[Options], int | None], example: str) -> argparse.ArgumentParser:
        parser = add_command(commands, name, run, f"memsys {name} {example}")
        for add_options in (add_store, add_scope, add_json):
            add_options(parser)
        return parser

    parser = add("remember", remember, '"I am vegetarian." --type preference')
    parser.add_argument("text", help="or - to read it from standard input")
    parser.add_argument("--type", default="fact", help="preference, fact, decision, summary, result or turn")
    parser.add_argument("--source", default="user", help="user, agent, tool, web or attachment")
    parser.add_argument("--speaker")
    parser.add_argument("--confidence", type=float, default=1.0)
    parser.add_argument("--expires", type=moment, metavar="TIME")
    parser.add_argument("--consent", action="store_true", help="keep it even if it is sensitive")
    parser.add_argument("--at", type=moment, metavar="TIME", help="when it was said")

    parser = add("recall", recall, '"Book me a table" --explain')
    parser.add_argument("query")
    parser.add_argument("-k", type=whole_number, default=5, help="the most to show; default: %(default)s")
    parser.add_argument("--min-score", type=float)
    parser.add_argument("--at", type=moment, metavar="TIME", help="answer with what held then")
    parser.add_argument("--explain", action="store_true", help="show what each signal adds to a hit's log-odds")

    add("list", list_memories, "--user ana").add_argument("--all", action="store_true", help="past memories too")
    add("history", history, "3f2a9c1e").add_argument("id")

    parser = add("correct", correct, '3f2a9c1e "I am vegan."')
    parser.add_argument("id")
    parser.add_argument("text")
    parser.add_argument("--consent", action="store_true", help="keep it even if it is sensitive")

    add("split", split, "7b1d04aa").add_argument("id", help="of a wording, as `memsys list` shows it")

    which = add("forget", forget, "3f2a9c1e").add_mutually_exclusive_group(required=True)
    which.add_argument("id", nargs="?")
    which.add_argument("--all", action="store_true", help="the whole user, or the --project or --session")

    add("export", export, "ana.json --user ana").add_argument("file", type=Path, nargs="?", help="default: print it")
    add("import", import_memories, "ana.json --user ana").add_argument("file", type=Path)


def remember(options: Options) -> int:
    """Offer a memory. Exits with 1 if it is rejected."""
    text = _piped_text() if options.text == "-" else options.text
    given = {name: getattr(options, name) for name in ("type", "source", "speaker", "confidence", "expires", "consent")}
    with _open(options, create=True) as memory:
        return _report(memory.remember(text, scope_of(options), at=options.at or local_now(), **given), options)


def recall(options: Options) -> None:
    """Find the memories that a question or request needs."""
    from memsys.core.records import as_json

    with _open(options) as memory:
        at = options.at or local_now()
        hits = memory.recall(options.query, scope_of(options), k=options.k, at=at, min_score=options.min_score)
    if options.json:
        print_json([as_json(hit) for hit in hits])
        return
    for hit in hits:
        conflict = "  (in conflict)" if hit.conflicts_with else ""
        doubt = f"  (may be replaced by {hit.maybe_replaced_by})" if hit.maybe_replaced_by else ""
        print(f"{hit.score:.2f}  {hit.id}  {printable(hit.text)}{conflict}{doubt}")
        if options.explain:
            strongest = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))[:_SIGNALS_SHOWN]
            print("      " + ", ".join(f"{name} {value:+.2f}" for name, value in strongest))
    if not hits:
        print("Nothing relevant.", file=sys.stderr)


def list_memories(options: Options) -> None:
    """List the current memories, and those that wait for review."""
    with _open(options) as memory:
        records = memory.memories(scope_of(options))
    _show([one for one in records if options.all or one.standing(local_now()) in ("active", "quarantined")], options)


def history(options: Options) -> None:
    """Show a memory's versions, what it superseded and what superseded it."""
    with _open(options) as memory:
        _show(memory.history(_full_id(memory, options), scope_of(options)), options)


def correct(options: Options) -> int:
    """Replace a memory's text with a new version. Exits with 1 if that is rejected."""
    with _open(options) as memory:
        id, scope = _full_id(memory, options), scope_of(options)
        return _report(memory.correct(id, options.text, scope, at=local_now(), consent=options.consent), options)


def split(options: Options) -> None:
    """Undo a wrong merge: make a wording a memory of its own again."""
    with _open(options) as memory:
        id = _full_id(memory, options)
        memory.split(id, scope_of(options))
    say({"split": id}, f"{id} is now a memory of its own.", options.json)


def forget(options: Options) -> None:
    """Erase a memory for good, with all that holds its words; or, with --all, everything in the scope."""
    scope = scope_of(options)
    with _open(options) as memory:
        if not options.all:
            id = _full_id(memory, options)
            gone = {}
            with suppress(NotFoundError):  # `forget` says so, once it has finished any erasure that was cut short
                gone = {record.id: record for record in memory.would_forget(id, scope)}
            if gone and (whole := gone.pop(id).repeats):
                raise InvalidInputError(f"{id} is a wording of {whole}: forget that, or `memsys split` it off first")
            memory.forget(id, scope)
            more = f", and {len(gone)} more that held its words" if gone else ""
            say({"forgotten": id}, f"Forgot {id}{more}.", options.json)
            return
        before = {record.id for record in memory.memories(scope)}
        memory.erase(scope)
        count = len(before - {record.id for record in memory.memories(scope)})
    say({"erased": count}, f"Erased {count} memories.", options.json)


def export(options: Options) -> None:
    """Write a person's memories, with their provenance and history, as JSON."""
    from memsys.core.files import replacing

    with _open(options) as memory:
        data = memory.export(scope_of(options))
    if options.file is None:
        print_json_file(data)
        return
    with replacing(options.file) as partial:
        partial.write_bytes(data.encode())
    say({"file": options.file}, f"Exported to {options.file}.", options.json)


def import_memories(options: Options) -> None:
    """Take an export, or a JSON list of texts, through the guard into a person's memory."""
    data, scope = options.file.read_bytes(), scope_of(options)
    with _open(options, create=True) as memory:
        try:
            outcomes = memory.import_(data, scope)
        except InvalidInputError as error:
            raise InvalidInputError(f"{options.file}: {error}") from None
    counts = Counter(f"{outcome.status} ({outcome.reason})" for outcome in outcomes)
    summary = ", ".join(f"{count} {what}" for what, count in counts.most_common()) or "The file has no memories."
    say([asdict(outcome) for outcome in outcomes], summary, options.json)


def _open(options: Options, *, create: bool = False) -> "Memory":
    from memsys.engine import Memory

    return Memory.open(options.store if create else existing_store(options.store), options.config)


def _piped_text() -> str:
    try:
        return sys.stdin.read().strip()
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"standard input is not {error.encoding} text") from None


def _full_id(memory: "Memory", options: Options) -> str:
    """The start of an id will do, if it is long enough not to be a slip."""
    start: str = options.id
    if not _SHORTEST_ID <= len(start) < 32:
        return start
    records = (record for one in memory.memories(scope_of(options)) for record in (one, *one.wordings))
    ids = [record.id for record in records if record.id.startswith(start)]
    return ids[0] if len(ids) == 1 else start


def _report(outcome: "Outcome", options: Options) -> int:
    words = [outcome.status, outcome.id, f"({outcome.reason})", "with a secret cut out" * bool(outcome.redacted)]
    say(asdict(outcome), " ".join(filter(None, words)), options.json)
    return int(outcome.id is None)


def _show(records: Sequence["Record"], options: Options) -> None:
    from memsys.core.records import as_json
    from memsys.text.normalise import other_wordings

    if options.json:
        print_json(list(map(as_json, records)))
        return
    rows = (
        (
            one.id,
            local_date(one.created, one.utc_offset),
            one.type,
            one.standing(local_now()) if one is memory else "  wording",
            one.scope.project or "",
            one.text,
        )
        for memory in records
        for one in (memory, *other_wordings(memory))
    )
    print_table(("id", "said", "type", "state", "project", "text"), rows)
