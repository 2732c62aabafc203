"""The embedding models that a store knows. One is active; another may stand by with vectors of its own."""

from dataclasses import asdict, dataclass
from typing import Literal

from memsys.core.errors import ModelError
from memsys.engine.store.database import Database
from memsys.models.spec import ModelSpec

State = Literal["active", "building", "standby", "retired"]
"""In use; being migrated to; in use before, with its vectors kept; without vectors."""


@dataclass(frozen=True, slots=True)
class Embedder:
    id: int
    name: str
    revision: str
    dimension: int
    state: State

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(name=self.name, revision=self.revision)


class Embedders:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._dimensions: dict[str, int] = {}

    def all(self) -> list[Embedder]:
        rows = self._db.execute("SELECT id, name, revision, dimension, state FROM embedders ORDER BY id")
        return [Embedder(**row) for row in rows]

    def having(self, state: State) -> Embedder | None:
        return next((one for one in self.all() if one.state == state), None)

    def spare(self) -> Embedder | None:
        """The other model that has vectors."""
        return self.having("building") or self.having("standby")

    def find(self, spec: ModelSpec) -> Embedder | None:
        return next((one for one in self.all() if (one.name, one.revision) == (spec.name, spec.revision)), None)

    def dimension(self, spec: ModelSpec) -> int | None:
        """None if the store does not know the model. It never changes, so it is read only once."""
        if spec.key not in self._dimensions and (known := self.find(spec)):
            self._dimensions[spec.key] = known.dimension
        return self._dimensions.get(spec.key)

    def for_writing(self, spec: ModelSpec, dimension: int) -> Embedder:
        """The first write makes its model the store's."""
        if (known := self.find(spec)) is None:
            self.add(Embedder(0, spec.name, spec.revision, dimension, "active"))
            known = self.find(spec)
        if known is None:
            raise self.mismatch(spec)
        if known.dimension != dimension:
            raise ModelError(f"{spec.key} gives {dimension} dimensions, but gave this store {known.dimension}")
        return known

    def mismatch(self, spec: ModelSpec) -> ModelError:
        active = self.having("active")
        held = f"{active.dimension}-dimension vectors from {active.spec.key}" if active else "other vectors"
        return ModelError(
            f"{self._db.name} holds {held}, which cannot be compared with those of {spec.key}. "
            f"Open it with the first model, or rebuild them: memsys migrate {spec.key}"
        )

    def add(self, embedder: Embedder) -> None:
        """Does nothing if the model is known, or is to be active where another is."""
        self._db.execute(
            """INSERT INTO embedders (name, revision, dimension, state) VALUES (:name, :revision, :dimension, :state)
            ON CONFLICT DO NOTHING""",
            **asdict(embedder),
        )

    def set_state(self, embedder: Embedder, state: State) -> None:
        self._db.execute("UPDATE embedders SET state = :state WHERE id = :id", state=state, id=embedder.id)

    def calibration(self, embedder: Embedder) -> bytes | None:
        rows = self._db.execute("SELECT calibration FROM embedders WHERE id = :id", id=embedder.id)
        return rows[0]["calibration"] if rows else None

    def calibrate(self, embedder: Embedder, calibration: bytes | None) -> None:
        self._db.execute("UPDATE embedders SET calibration = :body WHERE id = :id", body=calibration, id=embedder.id)
