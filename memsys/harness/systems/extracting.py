"""The engine as an agent would use it on raw chat: turns go through extraction instead of being stored."""

from typing import Any

from memsys.core.records import Outcome, Scope
from memsys.engine import Memory


class Extracting:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def remember(self, text: str, scope: Scope, **options: Any) -> list[Outcome]:
        if options["type"] != "turn":
            return [self._memory.remember(text, scope, **options)]
        message = {"role": "user" if options["source"] == "user" else "assistant", "content": text}
        return self._memory.extract([message], scope, consent=options["consent"], at=options["at"])
