"""The engine as an agent would use it on raw chat: turns go through extraction instead of being stored."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from memsys.core.errors import NotFoundError
from memsys.core.records import Hit, Outcome, Scope
from memsys.engine import Memory


@dataclass(frozen=True)
class _Traced:
    """A hit that names the messages it came from."""

    hit: Hit
    source_ids: list[str]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.hit, name)


class Extracting:
    """Its ids name messages, each of which may have given several memories."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._numbers = count()
        self._memories_of: dict[str, list[str]] = {}
        self._messages_of: dict[str, list[str]] = {}

    @property
    def model_calls(self) -> int:
        return self._memory.model_calls

    def close(self) -> None:
        self._memory.close()

    def remember(self, text: str, scope: Scope, **options: Any) -> Outcome:
        if options["type"] != "turn":
            return self._link([self._memory.remember(text, scope, **options)])
        message = {"role": "user" if options["source"] == "user" else "assistant", "content": text}
        return self._link(self._memory.extract([message], scope, consent=options["consent"], at=options["at"]))

    def extract(self, messages: list[dict[str, Any]], scope: Scope, **options: Any) -> Outcome:
        return self._link(self._memory.extract(messages, scope, **options))

    def context(self, query: str, scope: Scope, **options: Any) -> str:
        return self._memory.context(query, scope, **options)

    def recall(self, query: str, scope: Scope, **options: Any) -> list[_Traced]:
        return [_Traced(hit, self._messages_of[hit.id]) for hit in self._memory.recall(query, scope, **options)]

    def correct(self, id: str, text: str, scope: Scope, **options: Any) -> Outcome:
        first, *others = self._memories_of[id]
        outcome = self._link([self._memory.correct(first, text, scope, **options)])
        self._forget_all(others if outcome.id else [], scope)
        return outcome

    def forget(self, id: str, scope: Scope) -> None:
        self._forget_all(self._memories_of[id], scope)

    def _forget_all(self, ids: list[str], scope: Scope) -> None:
        for id in ids:
            with suppress(NotFoundError):  # a memory that two messages gave may be gone already
                self._memory.forget(id, scope)

    def _link(self, outcomes: list[Outcome]) -> Outcome:
        kept = [outcome for outcome in outcomes if outcome.id]
        if not kept:
            return outcomes[0] if outcomes else Outcome("rejected", None, "nothing_durable")
        message = f"message-{next(self._numbers)}"
        self._memories_of[message] = [str(outcome.id) for outcome in kept]
        for id in self._memories_of[message]:
            self._messages_of.setdefault(id, []).append(message)
        return replace(kept[0], id=message)
