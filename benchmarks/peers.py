"""A peer, timed inside its own process, with its models on either runtime."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace

from pydantic import BaseModel

from benchmarks.corpus import NOW, OWNER
from benchmarks.results import NO_MODEL, PLAIN, RERANKING, RUNTIMES
from benchmarks.timing import TimedCall
from benchmarks.workbench import Workbench
from memsys.core.records import Vectors
from memsys.engine.config import Config
from memsys.harness.systems.peers.catalogue import Peer
from memsys.harness.systems.peers.client import Client, client_of
from memsys.models.inference import Input, Models
from memsys.models.spec import ModelSpec

# With no project, a peer searches one place, which is its quickest.
_SCOPE = asdict(replace(OWNER, project=None))
_FILL_BATCH = 250
_TIMEOUT = 120
_PER_TURN = 6


class _Reply(BaseModel):
    ms: float = 0
    hits: int = 0


class KnownVectors:
    """Spares a fill the vectors that memsys has already made. No timed call sees it."""

    def __init__(self, vectors: Mapping[str, Vectors]) -> None:
        self._vectors = vectors

    def fetch(
        self, model: str, inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]:
        # Hindsight adds the month to what it embeds, which is of no account for a timing.
        known = [self._vectors.get(str(one).partition(" (happened in ")[0]) for one in inputs]
        fresh = iter(compute([one for one, vectors in zip(inputs, known, strict=True) if vectors is None]))
        return [next(fresh) if vectors is None else vectors for vectors in known]


class _QueryModels(Models):
    """Embeds a peer's text just as a preset embeds its own, with 8-bit weights if that does."""

    def __init__(self, preset: str) -> None:
        config = Config.load(preset)
        super().__init__(config.models)
        self._int8 = config.recall.int8_query

    def embed(self, texts: Sequence[str], model: ModelSpec | None = None, *, int8: bool = False) -> list[Vectors]:
        return super().embed(texts, model, int8=self._int8)


class TimedPeer:
    def __init__(self, peer: Peer, client: Client, bench: Workbench) -> None:
        self.name, self._client, self._bench = peer.name, client, bench
        self.about = client.start()
        client.open(bench.scratch())
        self.runtimes = RUNTIMES if peer.models else (NO_MODEL,)
        self.size = 0
        self.answered: list[bool] = []
        """Whether each timed recall found anything. Finding nothing is quick."""

    def fill(self, texts: Sequence[str], known: KnownVectors) -> None:
        """Until it has them all, or its time is up."""
        self._client.endpoint.models = Models(self._bench.config.models, known)
        deadline = time.monotonic() + self._bench.sizes.fill_seconds
        while self.size < len(texts) and time.monotonic() < deadline:
            batch = texts[self.size : self.size + _FILL_BATCH]
            self._client.call(_Reply, "fill", texts=batch, scope=_SCOPE, at=NOW)
            self.size += len(batch)

    def recalling(self, runtime: str, *, reranks: bool = False) -> TimedCall:
        models = self._bench.plain if runtime == PLAIN else _QueryModels("default" if reranks else "fast")

        def prepare() -> None:
            self._client.endpoint.models = models
            if self.name == RERANKING:
                self._client.call(_Reply, "set_reranking", scope=_SCOPE, on=reranks)

        name = f"{self.name}{' reranking' if reranks else ''} on {runtime}"
        return TimedCall(
            name,
            lambda query: self._time("recall", query=query, k=5),
            _PER_TURN if runtime in RUNTIMES else 20,
            prepare,
        )

    def remembering(self, runtime: str) -> TimedCall:
        def prepare() -> None:
            self._client.endpoint.models = self._bench.plain if runtime == PLAIN else _QueryModels("fast")

        return TimedCall(f"{self.name} on {runtime}", lambda text: self._time("remember", text=text), prepare=prepare)

    def stop(self) -> None:
        self._client.stop()

    def _time(self, op: str, **fields: object) -> float:
        reply = self._client.call(_Reply, "time", request={"op": op, "scope": _SCOPE, "at": NOW, **fields})
        self.answered.append(reply.hits > 0)
        return reply.ms


@contextmanager
def running(peer: Peer, bench: Workbench) -> Iterator[TimedPeer]:
    with client_of(peer.launch(), Models(bench.config.models), _TIMEOUT, needs_dimension=peer.models) as client:
        yield TimedPeer(peer, client, bench)
