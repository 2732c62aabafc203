"""Write, correct and forget on a system that may have split one write into several memories."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from memsys.core.errors import NotFoundError
from memsys.core.records import Scope
from memsys.harness.cases.model import Step
from memsys.harness.systems.contract import System
from memsys.harness.systems.replies import Stored, read_outcome


def options_of(step: Step) -> dict[str, Any]:
    """All that a system may know of a write, besides its text and scope."""
    return {
        name: getattr(step, name) for name in ("type", "source", "speaker", "confidence", "expires", "consent", "at")
    }


def correct(system: System, ids: Sequence[Any], text: str, scope: Scope, at: datetime) -> Stored:
    """The new text replaces the first memory, and if it is accepted the others go."""
    stored = read_outcome(system.correct(ids[0], text, scope, at=at))
    _forget_rest(system, [id for id in ids[1:] if stored.ids and id not in stored.ids], scope)
    return stored


def forget(system: System, ids: Sequence[Any], scope: Scope) -> None:
    if ids:
        system.forget(ids[0], scope)
        _forget_rest(system, ids[1:], scope)


def _forget_rest(system: System, ids: Sequence[Any], scope: Scope) -> None:
    for id in ids:
        with suppress(KeyError, NotFoundError):  # it may have gone with the first
            system.forget(id, scope)
