"""What the parts share: the corpus, the stores that are filled once, and the plain models."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from benchmarks import machine
from benchmarks.commands import Checkout, checked_out
from benchmarks.corpus import NOW, OWNER, PUBLIC, Stored, as_import, corpus, extended
from benchmarks.plain import PlainModels
from benchmarks.results import QUICK, RELEASED, Part, Sizes
from benchmarks.timing import TimedCall, clocked, seconds, time_in_turns
from memsys.core.errors import InvalidInputError
from memsys.core.records import Scope, key_of
from memsys.engine.config import Config
from memsys.engine.memory import Memory
from memsys.engine.store.store import Store

_IDLE = 0.1


class Workbench:
    def __init__(
        self,
        folder: Path,
        sizes: Sizes,
        peers: Sequence[str] = (),
        database: str | None = None,
        revision: str = RELEASED,
    ) -> None:
        self.folder, self.sizes, self.peers, self.database, self.revision = folder, sizes, peers, database, revision
        self.is_quick = sizes == QUICK
        self.config = Config.load()
        self.plain = PlainModels(self.config.models)
        self.corpus = corpus(sizes.imported, () if self.is_quick else PUBLIC)
        # Each is handed out once in a run, since the engine keeps its analysis of recent texts.
        self.queries, self.unseen = iter(self.corpus.queries), iter(self.corpus.unseen)

    @cached_property
    def earlier(self) -> Checkout:
        return checked_out(self.revision, self.folder / "earlier")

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

    def import_corpus(self) -> float:
        """Make anew the store that the others are built from. Gives the seconds that its import took."""
        data, path = as_import(self.corpus.memories), self.scratch() / "memory.db"
        with Memory.open(path, "fast") as memory:
            memory.warm_up()
            taken = seconds(lambda: memory.import_(data, replace(OWNER, project=None)))
        self._keep(path, "imported")
        return taken

    def contents(self, size: int) -> list[Stored]:
        if not self._path("imported").exists():
            self.import_corpus()
        contents = list(islice(extended(self.read(self._path("imported"))), size))
        if len(contents) < size:
            raise InvalidInputError(f"the imported texts make only {len(contents):,} of {size:,} memories")
        return contents

    def store(self, size: int) -> Path:
        """For reading only."""
        if not self._path(size).exists():
            path = self.scratch() / "memory.db"
            self.add(path, {OWNER: self.contents(size)})
            self._keep(path, size)
        return self._path(size)

    def copy_of(self, store: Path) -> Path:
        return Path(shutil.copytree(store.parent, self.scratch(), dirs_exist_ok=True), store.name)

    def add(self, path: Path, memories: Mapping[Scope, Iterable[Stored]]) -> None:
        """Give owners copies of memories that have been through the guard and the embedder."""
        with closing(Store.open(path)) as store, store.db.transaction("write"):
            for owner, given in memories.items():
                with store.writing(owner.owner, "import", self.config.models.embedder) as changes:
                    for record, vectors in given:
                        scope = owner if record.scope.project else replace(owner, project=None)
                        changes.added.append((replace(record, id=uuid.uuid4().hex, scope=scope), vectors))

    def read(self, path: Path) -> list[Stored]:
        with closing(Store.open(path)) as store, store.reading(OWNER.owner):
            embedder = store.embedders.find(self.config.models.embedder)
            vectors = store.vectors.read(key_of(OWNER.owner), embedder) if embedder else {}
            return [(record, vectors[record.id]) for record in store.records(OWNER.owner)]

    def time_in_turns(self, part: Part, title: str, calls: Sequence[TimedCall], texts: Iterator[str]) -> None:
        self.settle(part, title)
        timings = time_in_turns(calls, texts, self.sizes.rounds)
        part.timings |= {f"{title}: {name}": times for name, times in timings.items()}

    def settle(self, part: Part, title: str) -> None:
        """Wait for background work to end, such as a peer's after its fill, and say so if it does not."""
        if not self.is_quick and (busy := machine.busy_share(until=_IDLE, timeout=15)) > _IDLE:
            part.notes.append(f"**The cores were {busy:.0%} busy** before *{title}*")

    def _keep(self, path: Path, name: int | str) -> None:
        """Only when it is whole, so that an interrupted fill is never taken for a store."""
        shutil.rmtree(self._path(name).parent, ignore_errors=True)
        path.parent.rename(self._path(name).parent)

    def _path(self, name: int | str) -> Path:
        return self.folder / f"store-{name}" / "memory.db"


def recalling(name: str, memory: Memory, per_turn: int = 20) -> TimedCall:
    memory.warm_up(OWNER)
    return TimedCall(name, clocked(lambda query: memory.recall(query, OWNER, at=NOW)), per_turn)
