"""What the harness asks of a system."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol, cast

from pydantic import BaseModel

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.records import Scope
from memsys.harness.systems.awaiting import awaited
from memsys.harness.systems.replies import first_hits


class System(Protocol):
    """Any method may be async. `extract`, `context`, `close` and `about` are optional."""

    def remember(self, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def recall(self, query: str, scope: Scope, /, **options: Any) -> Iterable[Any]: ...
    def correct(self, id: Any, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def forget(self, id: Any, scope: Scope, /) -> object: ...


Factory = Callable[..., object]
"""It takes a folder, and then its parameters as keywords."""
REQUIRED, OPTIONAL = ("remember", "recall", "correct", "forget"), ("extract", "context", "close")


class About(BaseModel):
    """What a system from outside memsys says of itself."""

    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    lacks: list[str] = []


class UnsupportedError(MemsysError):
    """The system lacks this call."""


def optional_call(system: System, name: str) -> Callable[..., Any] | None:
    """Its `extract` or `context`, if it has one."""
    method = getattr(system, name, None)
    return method if callable(method) else None


def as_system(opened: object) -> System:
    """What a factory gave, with methods that return when their work is done."""
    system = awaited(opened)
    for method in REQUIRED:
        if not callable(getattr(system, method, None)):
            raise InvalidInputError(f"{type(system).__name__} is not a system: it has no {method}() method")
    return cast(System, _Blocking(system))


class _Blocking:
    def __init__(self, system: Any) -> None:
        self._system = system

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._system, name)
        return partial(self._call, value) if name in (*REQUIRED, *OPTIONAL) and callable(value) else value

    def recall(self, query: str, scope: Scope, /, *, k: int, **options: Any) -> list[object]:
        return first_hits(awaited(self._system.recall(query, scope, k=k, **options), k + 1), k)

    @staticmethod
    def _call(method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        return awaited(method(*arguments, **options))
