"""The owner's last word on the engine's decisions."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from memsys.engine.errors import InvalidInputError
from memsys.engine.lifecycle.versions import find
from memsys.engine.records import Record, Scope, State
from memsys.engine.store.store import Store


def resolve(store: Store, id: str, scope: Scope, at: datetime) -> None:
    get = partial(store.get, scope.owner)
    with store.writing(scope.owner, "resolve") as changes:
        winner = _in_state(find(get, id, scope), "active")
        losers = [rival for rival in map(get, winner.conflicts_with) if rival and rival.state == "active"]
        if not losers:
            raise InvalidInputError("this memory is in no conflict")
        # The links stay, so that recall at an earlier time still shows the conflict.
        changes.updated += [loser.superseded_by(winner.id, at) for loser in losers]


def reinstate(store: Store, id: str, scope: Scope) -> None:
    with store.writing(scope.owner, "reinstate") as changes:
        record = find(partial(store.get, scope.owner), id, scope)
        _in_state(record, "active" if record.state == "active" and record.maybe_replaced_by else "superseded")
        changes.updated.append(replace(record, state="active", retired=None, replaced_by=None, maybe_replaced_by=None))


def approve(store: Store, id: str, scope: Scope) -> None:
    with store.writing(scope.owner, "approve") as changes:
        record = find(partial(store.get, scope.owner), id, scope)
        changes.updated.append(replace(_in_state(record, "quarantined"), state="active"))


def _in_state(record: Record, state: State) -> Record:
    if record.state != state:
        raise InvalidInputError(f"this memory is {record.state}, not {state}")
    return record
