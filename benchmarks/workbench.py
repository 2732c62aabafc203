"""What the parts share: the corpus, the stores that are filled once, and the plain models."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks import machine
from benchmarks.corpus import NOW, OWNER, as_import, corpus
from benchmarks.plain import PlainModels
from benchmarks.results import QUICK, Part, Sizes
from benchmarks.timing import TimedCall, clocked, seconds, time_in_turns
from memsys.core.records import Record, Scope, Vectors, key_of
from memsys.engine.config import Config
from memsys.engine.memory import Memory
from memsys.engine.store.store import Store

MEMSYS = str(Path(sys.executable).with_name("memsys"))
_UNSEEN = 1_000
_IDLE = 0.1


class Workbench:
    def __init__(self, folder: Path, sizes: Sizes, peers: Sequence[str] = (), database: str | None = None) -> None:
        self.folder, self.sizes, self.peers, self.database = folder, sizes, peers, database
        self.is_quick = sizes == QUICK
        self.config = Config.load()
        self.plain = PlainModels(self.config.models)
        made = corpus(sizes.large, _UNSEEN)
        self.memories = made.memories
        # Each is handed out once in a run, since the engine keeps its analysis of recent texts.
        self.queries, self.unseen = iter(made.queries), iter(made.unseen)

    @contextmanager
    def temporary_files(self) -> Iterator[None]:
        """Those of a part, its peers and its commands lie on the stores' disk, as the system's own may be in RAM."""
        with (
            tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder,
            patch.object(tempfile, "tempdir", folder),
            patch.dict(os.environ, TMPDIR=folder),
        ):
            yield

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp())

    def fill(self, size: int) -> float:
        """Make the store of this size anew. Gives the seconds that its import took."""
        data, path = as_import(self.memories[:size]), self.scratch() / "memory.db"
        with Memory.open(path, "fast") as memory:
            memory.warm_up()
            taken = seconds(lambda: memory.import_(data, replace(OWNER, project=None)))
        self._keep(path, size)
        return taken

    def store(self, size: int) -> Path:
        """For reading only."""
        if not self._path(size).exists():
            if self._path(self.sizes.large).exists():
                path = self.scratch() / "memory.db"
                self.add(path, {OWNER: self.contents(self.sizes.large)[:size]})
                self._keep(path, size)
            else:
                self.fill(size)
        return self._path(size)

    def add(self, path: Path, memories: Mapping[Scope, Iterable[tuple[Record, Vectors]]]) -> None:
        """Give owners copies of memories that have been through the guard and the embedder."""
        with closing(Store.open(path)) as store, store.db.transaction("write"):
            for owner, given in memories.items():
                with store.writing(owner.owner, "import", self.config.models.embedder) as changes:
                    for record, vectors in given:
                        scope = replace(record.scope, user=owner.user)
                        changes.added.append((replace(record, id=uuid.uuid4().hex, scope=scope), vectors))

    def copy_of_store(self, size: int) -> Path:
        return Path(shutil.copy(self.store(size), self.scratch()))

    def contents(self, size: int) -> list[tuple[Record, Vectors]]:
        with closing(Store.open(self.store(size))) as store, store.reading(OWNER.owner):
            embedder = store.embedders.find(self.config.models.embedder)
            vectors = store.vectors.read(key_of(OWNER.owner), embedder, -1) if embedder else {}
            return [(record, vectors[record.id]) for record in store.records(OWNER.owner)]

    def time_in_turns(self, part: Part, title: str, calls: Sequence[TimedCall], *, writes: bool = False) -> None:
        self.settle(part, title)
        timings = time_in_turns(calls, self.unseen if writes else self.queries, self.sizes.rounds)
        part.timings |= {f"{title}: {name}": times for name, times in timings.items()}

    def settle(self, part: Part, title: str) -> None:
        """Wait for background work to end, such as a peer's after its fill, and say so if it does not."""
        if not self.is_quick and (busy := machine.busy_share(until=_IDLE, timeout=15)) > _IDLE:
            part.notes.append(f"**The cores were {busy:.0%} busy** before *{title}*")

    def _keep(self, path: Path, size: int) -> None:
        """Only when it is whole, so that an interrupted fill is never taken for a store."""
        shutil.rmtree(self._path(size).parent, ignore_errors=True)
        path.parent.rename(self._path(size).parent)

    def _path(self, size: int) -> Path:
        return self.folder / f"store-{size}" / "memory.db"


def recalling(name: str, memory: Memory, per_turn: int = 20) -> TimedCall:
    memory.warm_up(OWNER)
    return TimedCall(name, clocked(lambda query: memory.recall(query, OWNER, at=NOW)), per_turn)
