"""An empty PostgreSQL store for one story."""

import uuid
from contextlib import closing

from memsys.engine.config import Config
from memsys.engine.memory import Memory
from memsys.engine.store.store import in_schema
from memsys.engine.text.models import OutputCache


class ScratchMemory(Memory):
    """Lives in a schema of its own, which is dropped on closing. A real store in the database is not touched."""

    def __init__(self, url: str, config: Config, cache: OutputCache) -> None:
        self._url = in_schema(url, f"memsys_eval_{uuid.uuid4().hex}")
        super().__init__(self._url, config, cache)

    def close(self) -> None:
        from memsys.engine.store.postgres import Postgres

        super().close()
        with closing(Postgres(self._url)) as database:
            database.drop()
