"""The owner's last word on the engine's decisions."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from memsys.core.errors import InvalidInputError
from memsys.core.records import Record, Scope, State
from memsys.core.versions import find, find_exactly
from memsys.engine.lifecycle.forgetting import would_forget
from memsys.engine.store.store import Store
from memsys.text.normalise import wording_key


def resolve(store: Store, id: str, scope: Scope, at: datetime, against: str | None) -> None:
    get = partial(store.get, scope.owner)
    with store.writing(scope.owner, "resolve") as changes:
        winner = _in_state(find(get, id, scope), "active")
        rivals = [find(get, against, scope)] if against is not None else map(get, winner.conflicts_with)
        losers = [
            rival
            for rival in rivals
            if rival and rival.id in winner.conflicts_with and rival.state == "active" and scope.reaches(rival.scope)
        ]
        if not losers:
            raise InvalidInputError("this memory is in no conflict" + (" with that one" if against else ""))
        # A project settles nothing outside itself.
        shared = [loser for loser in losers if not loser.scope.project and winner.scope.project]
        # The links stay, so that recall at an earlier time still shows the conflict.
        changes.updated += [loser.superseded_by(winner.id, at) for loser in losers if loser not in shared]
        if ids := tuple(loser.id for loser in shared):
            changes.updated += [_without_rivals(loser, (winner.id,)) for loser in shared]
            overrides = tuple(dict.fromkeys(winner.overrides + ids))
            changes.updated.append(replace(_without_rivals(winner, ids), overrides=overrides, confirmed=at))


def reinstate(store: Store, id: str, scope: Scope) -> None:
    with store.writing(scope.owner, "reinstate") as changes:
        record = find(partial(store.get, scope.owner), id, scope)
        if record.withdrawn_until:
            withdrawn = (one for one in would_forget(store, id, scope) if one.withdrawn_until)
            changes.updated += [replace(one, withdrawn_until=None) for one in withdrawn]
            return
        for other in store.overriding(scope.owner):
            if record.id in other.overrides and scope.reaches(other.scope):
                changes.updated.append(replace(other, overrides=tuple(id for id in other.overrides if id != record.id)))
        if record.state != "active" or not (record.maybe_replaced_by or changes.updated):
            _in_state(record, "superseded")
        changes.updated.append(record.reinstated())


def split(store: Store, id: str, scope: Scope) -> None:
    with store.writing(scope.owner, "split") as changes:
        wording = find_exactly(partial(store.get, scope.owner), id, scope)
        if not wording.repeats:
            raise InvalidInputError("this is a memory of its own, not another's wording")
        changes.updated.append(replace(wording, repeats=None))
        others = (one for one in store.wordings(scope.owner, wording.repeats) if one.id != wording.id)
        changes.updated += [
            replace(one, repeats=wording.id) for one in others if wording_key(one) == wording_key(wording)
        ]


def approve(store: Store, id: str, scope: Scope) -> None:
    with store.writing(scope.owner, "approve") as changes:
        record = find(partial(store.get, scope.owner), id, scope)
        changes.updated.append(replace(_in_state(record, "quarantined"), state="active"))


def _without_rivals(record: Record, ids: tuple[str, ...]) -> Record:
    return replace(record, conflicts_with=tuple(id for id in record.conflicts_with if id not in ids))


def _in_state(record: Record, state: State) -> Record:
    if (own := "withdrawn" if record.withdrawn_until else record.state) != state:
        raise InvalidInputError(f"this memory is {own}, not {state}")
    return record
