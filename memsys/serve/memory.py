"""A server's `Memory`."""

from memsys.engine.memory import Memory
from memsys.engine.store.store import Store


class ServedMemory(Memory):
    """Lends its store to flags, sandboxes and the health check, so that they need no connections of their own."""

    @property
    def store(self) -> Store:
        return self._store
