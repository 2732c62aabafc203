"""The commands for one person's memories."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from memsys.cli.arguments import Consent, Json, MostShown, OutputFile, PersonOptions, check_exclusive, time_option
from memsys.cli.hermes import catch_up_homes
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_json, print_or_save, print_table, printable, say
from memsys.core.clock import local_date, local_now
from memsys.core.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from memsys.core.records import Outcome, Record, Scope
    from memsys.engine import Memory

_SIGNALS_SHOWN = 8
_SHORTEST_ID = 8

commands = Commands("One person's memories")


@commands.add("remember", '"I am vegetarian." --type preference')
def remember(
    text: Annotated[str, Argument(help="or - to read it from standard input")],
    person: PersonOptions,
    type: Annotated[str, Option(help="preference, fact, decision, summary, result or turn")] = "fact",
    source: Annotated[str, Option(help="user, agent, tool, web or attachment")] = "user",
    speaker: str | None = None,
    confidence: float = 1.0,
    expires: Annotated[datetime | None, time_option("when it stops holding")] = None,
    consent: Consent = False,
    at: Annotated[datetime | None, time_option("when it was said")] = None,
    json: Json = False,
) -> int:
    """Offer a memory. Exits with 1 if it is rejected."""
    text = _piped_text() if text == "-" else text
    given: dict[str, Any] = {"type": type, "source": source, "speaker": speaker, "confidence": confidence}
    with person.open(create=True) as memory:
        outcome = memory.remember(text, person.scope, expires=expires, consent=consent, at=at or local_now(), **given)
    return _report(outcome, json)


@commands.add("recall", '"Book me a table" --explain')
def recall(
    query: str,
    person: PersonOptions,
    k: MostShown = 5,
    min_score: float | None = None,
    at: Annotated[datetime | None, time_option("answer with what held then")] = None,
    explain: Annotated[bool, Option("--explain", help="show what each signal adds to a hit's log-odds")] = False,
    json: Json = False,
) -> None:
    """Find the memories that a question or request needs."""
    with person.open() as memory:
        hits = memory.recall(query, person.scope, k=k, at=at or local_now(), min_score=min_score)
    if json:
        _show(hits, json)
        return
    for hit in hits:
        conflict = "  (in conflict)" if hit.conflicts_with else ""
        change = "partly changed" if hit.amended else "may be replaced"
        doubt = f"  ({change} by {hit.maybe_replaced_by})" if hit.maybe_replaced_by else ""
        print(f"{hit.score:.2f}  {hit.id}  {printable(hit.text)}{conflict}{doubt}")
        if explain:
            strongest = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))[:_SIGNALS_SHOWN]
            print("      " + ", ".join(f"{name} {value:+.2f}" for name, value in strongest))
    if not hits:
        print("Nothing relevant.", file=sys.stderr)


@commands.add("list", "--user ana")
def list_memories(
    person: PersonOptions,
    past: Annotated[bool, Option("--all", help="past and withdrawn memories too")] = False,
    json: Json = False,
) -> None:
    """List the current memories, and those that wait for review."""
    with person.open() as memory:
        records = memory.memories(person.scope)
    _show([one for one in records if past or one.standing(local_now()) in ("active", "quarantined")], json)
    if any(one.withdrawn_until for one in records):
        where = "" if past else " `--all` shows which."
        print(f"A request to forget can still be undone, with `memsys reinstate ID`.{where}", file=sys.stderr)


@commands.add("history", "3f2a9c1e")
def history(id: str, person: PersonOptions, json: Json = False) -> None:
    """Show a memory's versions, what it superseded and what superseded it."""
    with person.open() as memory:
        _show(memory.history(_full_id(memory, id, person.scope), person.scope), json)


@commands.add("correct", '3f2a9c1e "I am vegan."')
def correct(id: str, text: str, person: PersonOptions, consent: Consent = False, json: Json = False) -> int:
    """Replace a memory's text with a new version. Exits with 1 if that is rejected."""
    scope = person.scope
    with person.open() as memory:
        status = _report(
            memory.correct(_full_id(memory, id, scope), text, scope, at=local_now(), consent=consent), json
        )
    catch_up_homes(person.location)
    return status


@commands.add("split", "7b1d04aa")
def split(
    id: Annotated[str, Argument(help="of a wording, as `memsys list` shows it")],
    person: PersonOptions,
    json: Json = False,
) -> None:
    """Undo a wrong merge: make a wording a memory of its own again."""
    with person.open() as memory:
        id = _full_id(memory, id, person.scope)
        memory.split(id, person.scope)
    say({"split": id}, f"{id} is now a memory of its own.", json)


@commands.add("reinstate", "3f2a9c1e")
def reinstate(id: str, person: PersonOptions, json: Json = False) -> None:
    """Undo a request to forget, a wrong supersession or a doubt."""
    with person.open() as memory:
        id = _full_id(memory, id, person.scope)
        memory.reinstate(id, person.scope)
    say({"reinstated": id}, f"Reinstated {id}.", json)
    catch_up_homes(person.location)


@commands.add("forget", "3f2a9c1e")
def forget(
    person: PersonOptions,
    id: Annotated[str | None, Argument()] = None,
    everything: Annotated[bool, Option("--all", help="the whole user, or the --project or --session")] = False,
    json: Json = False,
) -> None:
    """Erase a memory for good, with all that holds its words. With --all, erase everything in the scope."""
    check_exclusive({"ID": id, "--all": everything}, required=True)
    scope = person.scope
    with person.open() as memory:
        if id is None:
            before = {record.id for record in memory.memories(scope)}
            memory.erase(scope)
            count = len(before - {record.id for record in memory.memories(scope)})
            say({"erased": count}, f"Erased {count} memories.", json)
        else:
            id, others = _full_id(memory, id, scope), {}
            with suppress(NotFoundError):  # `forget` raises it, once it has finished any interrupted erasure
                others = {record.id: record for record in memory.would_forget(id, scope)}
            if others and (whole := others.pop(id).repeats):
                raise InvalidInputError(f"{id} is a wording of {whole}: forget that, or `memsys split` it off first")
            memory.forget(id, scope)
            more = f", and {len(others)} more that held its words" if others else ""
            say({"forgotten": id}, f"Forgot {id}{more}.", json)
    catch_up_homes(person.location)


@commands.add("export", "ana.json --user ana")
def export(person: PersonOptions, file: OutputFile = None, json: Json = False) -> None:
    """Write a person's memories, with their provenance and history, as JSON."""
    with person.open() as memory:
        print_or_save(memory.export(person.scope), file)
    if file:
        say({"file": file}, f"Exported to {file}.", json)


@commands.add("import", "ana.json --user ana")
def import_memories(file: Path, person: PersonOptions, json: Json = False) -> None:
    """Take an export, or a JSON list of texts, through the guard into a person's memory."""
    data, scope = file.read_bytes(), person.scope
    with person.open(create=True) as memory:
        try:
            outcomes = memory.import_(data, scope)
        except InvalidInputError as error:
            raise InvalidInputError(f"{file}: {error}") from None
    counts = Counter(f"{outcome.status} ({outcome.reason})" for outcome in outcomes)
    summary = ", ".join(f"{count} {what}" for what, count in counts.most_common()) or "The file has no memories."
    say([asdict(outcome) for outcome in outcomes], summary, json)
    catch_up_homes(person.location)


def _piped_text() -> str:
    try:
        return sys.stdin.read().strip()
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"standard input is not {error.encoding} text") from None


def _full_id(memory: "Memory", start: str, scope: "Scope") -> str:
    """The start of an id will do, if it is long enough not to match by accident."""
    from memsys.core.records import ID_PATTERN

    if not (_SHORTEST_ID <= len(start) < 32 and re.fullmatch(ID_PATTERN, start)):
        return start
    records = (memory.store.get(scope.owner, id) for id in memory.store.outlines.ids_starting(scope.owner, start))
    ids = [record.id for record in records if record and scope.reaches(record.scope)]
    return ids[0] if len(ids) == 1 else start


def _report(outcome: "Outcome", json: bool) -> int:
    words = [outcome.status, outcome.id, f"({outcome.reason})", "with a secret cut out" if outcome.redacted else ""]
    say(asdict(outcome), " ".join(filter(None, words)), json)
    return int(outcome.id is None)


def _state(record: "Record") -> str:
    state = record.standing(local_now())
    if record.withdrawn_until:
        return f"{state}, erased after {record.withdrawn_until.astimezone():%Y-%m-%d %H:%M}"
    if state == "active" and record.amended and record.maybe_replaced_by:
        return f"{state}, partly changed by {record.maybe_replaced_by[:_SHORTEST_ID]}"
    return state


def _show(records: Sequence["Record"], json: bool) -> None:
    from memsys.core.records import as_json
    from memsys.text.normalise import other_wordings

    if json:
        print_json(list(map(as_json, records)))
        return
    rows = (
        (
            one.id,
            local_date(one.created, one.utc_offset),
            one.type,
            _state(one) if one is memory else "  wording",
            one.scope.project or "",
            one.text,
        )
        for memory in records
        for one in (memory, *other_wordings(memory))
    )
    print_table(("id", "said", "type", "state", "project", "text"), rows)
