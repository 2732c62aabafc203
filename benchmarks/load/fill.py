"""A new process that fills the load test's store. The earlier commit runs it too, so it imports little."""

import json
import random
import sys
import uuid
from contextlib import closing
from dataclasses import replace
from typing import Any

from benchmarks.load.traffic import sentence
from memsys import Memory, MemsysError, Scope
from memsys.engine.store.store import Store

CONFIG = "fast"


def fill(location: str, owners: list[list[str]], memories: int) -> list[list[str]]:
    """Each owner's ids. The texts pass the guard and the model once, for the first, and the others get copies."""
    draw, (first, *others) = random.Random("seeded memories"), (Scope(org=org, user=user) for org, user in owners)
    with Memory.open(location, CONFIG) as memory:
        while missing := memories - len(memory.memories(first)):
            outcomes = memory.import_(json.dumps([sentence(draw) for _ in range(missing)]), first)
            if not any(outcome.id for outcome in outcomes):
                raise MemsysError(f"the guard refused the load test's texts: {outcomes[0].reason}")
        records = memory.memories(first)
    with closing(Store.open(location)) as store:
        [key], [embedder] = store.owner_keys(), store.embedders.all()
        with store.reading(first.owner):
            vectors = store.vectors.read(key, embedder)
        ids = [[record.id for record in records]]
        for scope in others:
            with store.writing(scope.owner, "import", embedder.spec) as changes:
                for record in records:
                    # With texts of its own, so that nothing worked out for one owner serves another.
                    texts: dict[str, Any] = {
                        name: f"{getattr(record, name)} {scope.user}" for name in ("text", "normalised")
                    }
                    copy = replace(record, id=uuid.uuid4().hex, scope=scope, **texts)
                    changes.added.append((copy, vectors[record.id]))
            ids.append([record.id for record, _ in changes.added])
        tables = store.db.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        store.db.execute(f"ANALYZE {', '.join(row['tablename'] for row in tables)}")
    return ids


if __name__ == "__main__":
    print(json.dumps(fill(**json.load(sys.stdin))))
