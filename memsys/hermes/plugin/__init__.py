"""The MemoryProvider that Hermes loads. This folder is copied into Hermes, so it needs only the standard library."""

from importlib import import_module
from typing import Any

from .provider import Provider


def register(ctx: Any) -> None:
    # Hermes' base class gives the hooks that are not used here, those of later versions too.
    base = import_module("agent.memory_provider").MemoryProvider
    ctx.register_memory_provider(type("MemsysProvider", (Provider, base), {})())
