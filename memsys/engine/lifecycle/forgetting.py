"""Erase memories. What they superseded stays retired."""

from collections.abc import Iterable
from dataclasses import replace

from memsys.engine.index.catalogue import Catalogue
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.records import Record, Scope
from memsys.engine.store.sqlite import Changes


def forget(catalogue: Catalogue, id: str, scope: Scope) -> None:
    with catalogue.writing(scope.owner) as (index, changes):
        _remove(index, changes, [index.find(id, scope)])


def erase(catalogue: Catalogue, scope: Scope) -> None:
    with catalogue.writing(scope.owner) as (index, changes):
        named = (
            record
            for record in index
            if scope.project in (None, record.scope.project) and scope.session in (None, record.scope.session)
        )
        _remove(index, changes, named)


def _remove(index: OwnerIndex, changes: Changes, records: Iterable[Record]) -> None:
    doomed = {version.id: version for record in records for version in index.versions(record)}
    changes.removed += doomed
    for id in {rival for record in doomed.values() for rival in record.conflicts_with} - doomed.keys():
        if rival := index.get(id):
            remaining = tuple(other for other in rival.conflicts_with if other not in doomed)
            changes.updated.append(replace(rival, conflicts_with=remaining))
