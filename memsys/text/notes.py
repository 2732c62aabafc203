"""What an assistant is told about a request to forget, so that it can answer truthfully. It quotes no memory."""

from collections.abc import Sequence
from datetime import datetime

from memsys.core.records import Outcome

_UNCLEAR = (
    "memsys found no memory that a request to forget plainly means, and forgot nothing for it. "
    "If the user meant something stored, say so and ask which."
)


def forgetting_note(outcomes: Sequence[Outcome], until: datetime | None) -> str:
    """Empty if these outcomes hold no such request."""
    notes = []
    if count := sum(one.status == "withdrawn" for one in outcomes):
        notes.append(
            f"memsys has forgotten {count} {'memory' if count == 1 else 'memories'}, as the user asked. "
            "Call no tool for this, and do not use, repeat or store what was forgotten."
        )
    if until:
        notes.append(
            f"The erasure is final after {until.astimezone():%Y-%m-%d %H:%M %Z}; "
            "until then the user can undo it on the review page or with `memsys reinstate`."
        )
    if any(one.reason == "forget_unclear" for one in outcomes):
        notes.append(_UNCLEAR)
    return " ".join(notes)
