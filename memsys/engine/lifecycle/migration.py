"""Change a store's embedding model. The new vectors are built beside the old, which serve until the switch."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from memsys.core.errors import InvalidInputError
from memsys.core.records import Owner, Record, key_of
from memsys.engine.config import Config
from memsys.engine.index.embedding import embed_records, save_vectors
from memsys.engine.lifecycle import calibration
from memsys.engine.store.embedders import Embedder
from memsys.engine.store.store import Store
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec

_BATCH = 64
_SAMPLE = 32
_CATCH_UP_ROUNDS = 3


@dataclass(frozen=True)
class Estimate:
    memories: int
    seconds_per_text: float
    bytes: int

    @property
    def seconds(self) -> float:
        return self.memories * self.seconds_per_text


class Migration:
    """Every step can be run again, and goes on from where it stopped."""

    def __init__(self, store: Store, config: Config, target: ModelSpec) -> None:
        self._store, self._target = store, target
        self.current = calibration.adapted(config, store)
        self.uncalibrated = self.current.replace({"models": {"embedder": target.model_dump()}})
        self._models = Models(self.uncalibrated.models)
        if target.key == self.current.models.embedder.key:
            raise InvalidInputError(f"the store uses {target.key} already")

    @property
    def is_begun(self) -> bool:
        standby = self._store.embedders.spare()
        return standby is not None and standby.spec.key == self._target.key

    def estimate(self) -> Estimate:
        """From a timed sample of the store's own texts. Writes nothing."""
        unknown = Embedder(-1, self._target.name, self._target.revision, 0, "standby")
        lacking = list(self._lacking(self._store.embedders.find(self._target) or unknown))
        every = ((owner, id) for owner, ids in lacking for id in ids)
        count = sum(len(ids) for _, ids in lacking)
        chosen = islice(every, 0, None, max(count // _SAMPLE, 1))
        sample = [record for owner, id in chosen if (record := self._store.get(owner, id))]
        if not sample:
            return Estimate(0, 0.0, 0)
        self._dimension()  # loads the model, which is not to be timed
        start = time.perf_counter()
        size = sum(windows.nbytes for windows in embed_records(sample, self._models, self.uncalibrated).values())
        return Estimate(count, (time.perf_counter() - start) / len(sample), size * count // len(sample))

    def begin(self, calibrated: Config) -> None:
        """Make the target the standby model, in place of any other."""
        embedders, target, dimension = self._store.embedders, self._target, self._dimension()
        if not self.is_begun:
            drop_standby(self._store)
        if embedders.having("active") is None:
            own = self.current.models.embedder
            embedders.for_writing(own, self._models.embed(["."], own)[0].shape[1])
        with self._store.db.transaction("exclusive"):
            embedders.add(Embedder(0, target.name, target.revision, dimension, "building"))
            standby = embedders.for_writing(target, dimension)
            embedders.set_state(standby, "building")
            embedders.calibrate(standby, calibration.pack(calibrated))

    def fill(self) -> Iterator[int]:
        """Embed what the target lacks, and yield each batch's size. No lock is held while the model runs."""
        for _ in range(_CATCH_UP_ROUNDS):
            for owner, ids in self._lacking(self._standby()):
                for start in range(0, len(ids), _BATCH):
                    if records := self._records(owner, ids[start : start + _BATCH]):
                        vectors = embed_records(records, self._models, self.uncalibrated)
                        save_vectors(self._store, owner, vectors, self.uncalibrated)
                        yield len(records)

    def switch(self) -> None:
        """Open stores follow at their next call, and embed what was written since `fill` as they meet it."""
        embedders = self._store.embedders
        with self._store.db.transaction("exclusive"):
            standby, active = self._standby(), embedders.having("active")
            if active:
                # So that a config which names the new model still opens the store after a way back.
                embedders.calibrate(active, embedders.calibration(active) or calibration.pack(self.current))
                embedders.set_state(active, "standby")
            embedders.set_state(standby, "active")
            self._store.start_generation()
            self._store.journal.clear_scores()  # another model's would look like drift

    def _standby(self) -> Embedder:
        standby = self._store.embedders.spare()
        if standby is None or standby.spec.key != self._target.key:
            raise InvalidInputError(f"{self._target.key} is not the store's standby model")
        return standby

    def _lacking(self, embedder: Embedder) -> Iterator[tuple[Owner, list[str]]]:
        for owner in self._store.owners():
            with self._store.reading(owner):
                ids = self._store.vectors.lacking(key_of(owner), embedder)
            yield owner, ids

    def _records(self, owner: Owner, ids: list[str]) -> list[Record]:
        with self._store.reading(owner):
            return [record for id in ids if (record := self._store.get(owner, id))]

    def _dimension(self) -> int:
        return int(self._models.embed(["."])[0].shape[1])


def drop_standby(store: Store) -> None:
    """Delete the standby model's vectors, and with them the quick way back."""
    if standby := store.embedders.spare():
        with store.db.transaction("exclusive"):
            store.embedders.set_state(standby, "retired")
        for key in store.owner_keys():
            with store.db.transaction("write", key):
                store.vectors.drop_orphans(key)
        store.tombstones.scrub()
