"""Only its owner releases a quarantined memory."""

from functools import partial

from memsys.engine.errors import InvalidInputError
from memsys.engine.lifecycle.versions import find
from memsys.engine.records import Scope
from memsys.engine.store.store import Store


def check_not_held(store: Store, id: str, scope: Scope) -> None:
    """A correction is guarded more leniently, so an agent could release a text by correcting it to itself."""
    if find(partial(store.get, scope.owner), id, scope).state == "quarantined":
        raise InvalidInputError("this memory is held for its owner's review, and an agent cannot correct it")
