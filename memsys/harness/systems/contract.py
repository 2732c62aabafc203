"""What the harness asks of a system."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, cast

from pydantic import BaseModel

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.records import Scope


class System(Protocol):
    """An outcome needs only `.id`, and a hit `.id` and `.text`. `close()` is called if there is one."""

    def remember(self, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def recall(self, query: str, scope: Scope, /, **options: Any) -> Iterable[Any]: ...
    def correct(self, id: Any, text: str, scope: Scope, /, **options: Any) -> Any: ...
    def forget(self, id: Any, scope: Scope, /) -> object: ...


Factory = Callable[[Path], object]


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


def as_system(system: object) -> System:
    for method in ("remember", "recall", "correct", "forget"):
        if not callable(getattr(system, method, None)):
            raise InvalidInputError(f"{type(system).__name__} is not a system: it has no {method}() method")
    return cast(System, system)
