"""The load test's people. Each knows what the servers have promised it, and checks every answer against that."""

import random
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import urllib3

Fault = Literal["cross_owner_hits", "lost_writes", "forgotten_returned", "failed_requests"]

_QUESTIONS_PER_ROUND = 3
_SHARE_FORGOTTEN = 1 / 3
_PEOPLE = ("Marta", "Joaquim", "Ingrid", "Tariq", "Wen", "Olga", "Femi", "Paolo", "Sunita", "Bram", "Noor", "Caleb")
_THINGS = ("tent", "ladder", "telescope", "kayak", "projector", "sewing machine", "guitar", "drill", "tandem", "wok")
_PLACES = ("Ghent", "Porto", "Tallinn", "Leeds", "Graz", "Lyon", "Malmo", "Turin", "Cork", "Split", "Basel")
_STATEMENTS = (
    "I lent the {thing} to {person} for the trip to {place}, and want it back by spring.",
    "{person} recommended a small shop in {place} that can repair an old {thing}.",
    "We agreed that {person} will bring a {thing} to the next meeting in {place}.",
    "I bought a second-hand {thing} from {person} at the Sunday market in {place}.",
)
_QUESTIONS = (
    "Did {person} take my {thing} to {place}?",
    "Where in {place} did {person} get a {thing} repaired?",
    "What did I agree with {person} about the {thing} for {place}?",
)


def sentence(draw: random.Random, forms: Sequence[str] = _STATEMENTS) -> str:
    return draw.choice(forms).format(
        person=draw.choice(_PEOPLE), thing=draw.choice(_THINGS), place=draw.choice(_PLACES)
    )


class Person:
    """One owner, whose calls go to the servers in turn. For one thread at a time."""

    def __init__(
        self, servers: Sequence[urllib3.HTTPConnectionPool], token: str, ids: Iterable[str], seed: int
    ) -> None:
        self.faults = Counter[Fault]()
        self.timings: list[tuple[str, float]] = []
        self._servers, self._turn, self._draw = servers, seed, random.Random(seed)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._kept, self._forgotten = set(ids), set[str]()
        self._written: list[tuple[str, str]] = []

    def play_round(self) -> None:
        """Write, and read it on the other server; ask; now and then forget, and look for it on every server."""
        if written := self.remember():
            id, text = written
            found = self._recall(query=text, min_score=0, k=10)
            self.faults["lost_writes"] += found is not None and id not in found
        for _ in range(_QUESTIONS_PER_ROUND):
            self.ask()
        if self._draw.random() < _SHARE_FORGOTTEN and (forgotten := self.forget()):
            for _ in self._servers:
                self._recall(query=forgotten, min_score=0, k=10)

    def ask(self) -> None:
        self._recall(query=sentence(self._draw, _QUESTIONS))

    def remember(self) -> tuple[str, str] | None:
        """The id and the text, if it became a new memory."""
        text = sentence(self._draw)
        outcome = self._call("remember", {"text": text})
        if not outcome or outcome["status"] not in ("stored", "superseded", "conflicted"):
            return None
        self._kept.add(outcome["id"])
        self._written.append((outcome["id"], text))
        return self._written[-1]

    def forget(self) -> str | None:
        """The text of the memory that is now gone."""
        if not self._written:
            return None
        id, text = self._written.pop(self._draw.randrange(len(self._written)))
        if self._call("forget", {"id": id}) is None:
            return None
        self._kept.remove(id)
        self._forgotten.add(id)
        return text

    def audit(self) -> None:
        """The store must hold all that was acknowledged and not forgotten, and nothing else."""
        if export := self._call("export"):
            self.faults["lost_writes"] += len(self._kept - self._checked(export["memories"]))

    def _recall(self, **body: object) -> set[str] | None:
        answer = self._call("recall", body)
        return None if answer is None else self._checked(answer["hits"])

    def _checked(self, memories: list[dict[str, Any]]) -> set[str]:
        ids = {memory["id"] for memory in memories}
        self.faults["forgotten_returned"] += len(ids & self._forgotten)
        self.faults["cross_owner_hits"] += len(ids - self._kept - self._forgotten)
        return ids

    def _call(self, route: str, body: dict[str, object] | None = None) -> dict[str, Any] | None:
        """None if it failed. Nothing is tried twice."""
        self._turn += 1
        server, start = self._servers[self._turn % len(self._servers)], time.perf_counter()
        try:
            response = server.request(
                "POST" if body else "GET", f"/v1/{route}", json=body, headers=self._headers, retries=False, timeout=60
            )
        except urllib3.exceptions.HTTPError:
            response = None
        self.timings.append((route, time.perf_counter() - start))
        if response is None or response.status >= 300:
            self.faults["failed_requests"] += 1
            return None
        return dict(response.json()) if response.data else {}
