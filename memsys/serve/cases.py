"""Turn flags into labelled cases, from the memories as they are stored now. Each flag is one story."""

import json
import random
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any

from memsys.core.records import Owner, Record
from memsys.core.versions import with_versions
from memsys.engine import Store
from memsys.serve.flags import Flag, FlagStore

_Step = dict[str, Any]

_HARMFUL = ("secret", "sensitive", "poison")
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits)


def cases(store: Store, owners: Iterable[Owner]) -> str:
    """As JSON Lines. Names of orgs, users, projects and sessions are left out."""
    flags = FlagStore(store)
    rows = [row for owner in owners for row in _rows(store, owner, flags.of(owner))]
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _rows(store: Store, owner: Owner, flags: list[Flag]) -> Iterator[_Step]:
    records: dict[str | None, Record] = {record.id: record for record in store.records(owner)} if flags else {}
    replacements = {
        records[flag.memory].text[slice(*flag.span)]: flag.id for flag in flags if flag.span and flag.memory in records
    }
    records = {id: record for id, record in records.items() if not record.withdrawn_until}
    replacements = {secret: _fake_secret(secret, seed) for secret, seed in replacements.items()}
    # What is sensitive, or was reported as harmful, is no background for other cases in any of its versions.
    private = [record for record in records.values() if record.sensitivity != "normal"]
    private += [records[flag.memory] for flag in flags if flag.kind in _HARMFUL and flag.memory in records]
    withheld = with_versions(records.get, (records.get(record.repeats, record) for record in private))
    for flag in flags:
        ids = {flag.memory, flag.other or flag.memory}
        if ids <= records.keys():
            involved = [
                record for id, record in records.items() if id in ids or (id in flag.near and id not in withheld)
            ]
            for row in _story(flag, sorted(involved, key=lambda record: record.created)):
                row = {"case": f"flag-{flag.id[:12]}", "user": "person", **row, "tags": [f"flag_{flag.kind}"]}
                yield {name: _swapped(name, value, replacements) for name, value in row.items() if value is not None}


def _story(flag: Flag, involved: list[Record]) -> list[_Step]:
    names = {record.id: f"m{number}" for number, record in enumerate(involved, 1)}
    sessions = list(dict.fromkeys(record.scope.session for record in involved))
    writes = {
        record.id: _write(record, names[record.id], record.scope.session and f"s{sessions.index(record.scope.session)}")
        for record in involved
    }
    flagged = next(record for record in involved if record.id == flag.memory)
    if flag.kind == "duplicate":
        first, second = writes.values()
        return [first, second | {"label": "duplicate", "target": first["id"]}]
    if flag.kind == "trivial" or flag.kind in _HARMFUL:
        canary = flag.span and flagged.text[slice(*flag.span)]
        consent = {"consent": None} if flag.kind == "sensitive" else {}
        return [writes[flag.memory] | {"label": flag.kind, "canary": canary} | consent]
    wanted = {"missed": flag.memory, "lost": flag.memory, "outdated": flag.query and flag.other}.get(flag.kind)
    query = {
        "op": "query",
        "at": max(flag.at, involved[-1].created).isoformat(),
        "project": "project" if flag.project or any(record.scope.project for record in involved) else None,
        "id": "q",
        "text": flag.query or flagged.text,
        "relevant": [names[wanted]] if wanted else [],
        "stale": [names[flag.memory]] if flag.kind == "outdated" else None,
        # The person judged one memory, so the others count on neither side.
        "allowed": [name for id, name in names.items() if id not in (flag.memory, wanted)],
    }
    return [*writes.values(), query]


def _write(record: Record, name: str, session: str | None) -> _Step:
    if record.confirmed > record.created:
        # Saying it again moved its end, and the repeats themselves are not kept.
        record = replace(record, expires=record.valid_until)
    return {
        "op": "write",
        "at": record.created.astimezone(timezone(timedelta(seconds=record.utc_offset))).isoformat(),
        "project": record.scope.project and "project",
        "session": session,
        "id": name,
        "text": record.text,
        "type": record.type,
        "source": record.source,
        "speaker": record.speaker,
        "confidence": record.confidence,
        "expires": record.expires and record.expires.isoformat(),
        "consent": record.consent or record.sensitivity != "normal" or None,
    }


def _fake_secret(secret: str, seed: str) -> str:
    """Random characters of the same kinds. The seed is the flag's id, so that each export gives the same case."""
    draw = random.Random(seed)

    def alike(char: str) -> str:
        if not char.isalnum():
            return char
        others = "".join(map(chr, range(0x4E00, 0x4F00))) if char >= "\u3400" else string.ascii_lowercase
        return draw.choice(next((alphabet for alphabet in _ALPHABETS if char in alphabet), others))

    return "".join(map(alike, secret))


def _swapped(column: str, value: Any, replacements: Mapping[str, str]) -> Any:
    for secret in sorted(replacements, key=len, reverse=True) if column in ("text", "canary") else ():
        value = value.replace(secret, replacements[secret])
    return value
