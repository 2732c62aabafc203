"""An empty PostgreSQL store for one story."""

import uuid
from typing import Any

from memsys.core.locations import in_schema
from memsys.engine import Config, Memory
from memsys.models.inference import OutputCache


class ScratchMemory:
    """Lives in a schema of its own, which is dropped on closing. A real store in the database is not touched."""

    def __init__(self, url: str, config: Config, cache: OutputCache) -> None:
        self._memory = Memory(in_schema(url, f"memsys_eval_{uuid.uuid4().hex}"), config, cache)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def close(self) -> None:
        with self._memory:
            self._memory.store.db.drop()
