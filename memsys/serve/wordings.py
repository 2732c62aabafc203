"""The wordings of a memory that a person is shown."""

from memsys.engine.lifecycle.versions import wording_key
from memsys.engine.records import Record


def other_wordings(memory: Record) -> list[Record]:
    """The same words, said again in another session, are kept too, but tell a reader nothing."""
    distinct: dict[str, Record] = {}
    for record in (memory, *memory.wordings):
        distinct.setdefault(wording_key(record), record)
    return list(distinct.values())[1:]
