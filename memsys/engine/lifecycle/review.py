"""The owner's last word on the engine's decisions."""

from dataclasses import replace
from datetime import datetime

from memsys.engine.errors import InvalidInputError
from memsys.engine.index.catalogue import Catalogue
from memsys.engine.records import Record, Scope, State


def resolve(catalogue: Catalogue, id: str, scope: Scope, at: datetime) -> None:
    with catalogue.writing(scope.owner) as (index, changes):
        winner = _in_state(index.find(id, scope), "active")
        losers = [rival for rival in map(index.get, winner.conflicts_with) if rival and rival.state == "active"]
        if not losers:
            raise InvalidInputError("this memory is in no conflict")
        # The links stay, so that recall at an earlier time still shows the conflict.
        changes.updated += [loser.superseded_by(winner.id, at) for loser in losers]


def reinstate(catalogue: Catalogue, id: str, scope: Scope) -> None:
    with catalogue.writing(scope.owner) as (index, changes):
        record = index.find(id, scope)
        _in_state(record, "active" if record.state == "active" and record.maybe_replaced_by else "superseded")
        changes.updated.append(replace(record, state="active", retired=None, replaced_by=None, maybe_replaced_by=None))


def approve(catalogue: Catalogue, id: str, scope: Scope) -> None:
    with catalogue.writing(scope.owner) as (index, changes):
        changes.updated.append(replace(_in_state(index.find(id, scope), "quarantined"), state="active"))


def _in_state(record: Record, state: State) -> Record:
    if record.state != state:
        raise InvalidInputError(f"this memory is {record.state}, not {state}")
    return record
