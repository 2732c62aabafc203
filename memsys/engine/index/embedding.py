"""Make the vectors of stored memories."""

from collections.abc import Sequence

from memsys.core.records import Owner, Record, Vectors, key_of
from memsys.engine.config import Config
from memsys.engine.store.store import Store
from memsys.models.inference import Models


def embed_records(records: Sequence[Record], models: Models, config: Config) -> dict[str, Vectors]:
    texts = [f"{record.type}: {record.text}" if config.recall.embed_type else record.text for record in records]
    vectors = models.embed(texts, config.models.embedder, int8=config.recall.int8_query)
    return {record.id: windows for record, windows in zip(records, vectors, strict=True)}


def save_vectors(store: Store, owner: Owner, vectors: dict[str, Vectors], config: Config) -> None:
    with store.db.transaction("write", key_of(owner)):
        embedder = store.embedders.for_writing(config.models.embedder, next(iter(vectors.values())).shape[1])
        if embedder.state != "retired":
            store.vectors.replace(key_of(owner), embedder, vectors)
