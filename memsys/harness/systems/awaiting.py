"""Call an async system as any other."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, Awaitable
from typing import Any

_local = threading.local()


def awaited(result: Any, most: int | None = None) -> Any:
    """The value of a coroutine, the first items of an async generator, or else the result itself."""
    if type(result) is list:  # the usual reply, and the checks below are slow
        return result
    if inspect.isawaitable(result):
        result = _run(result)
    return _run(_collect(result, most)) if isinstance(result, AsyncIterable) else result


async def _collect(items: AsyncIterable[Any], most: int | None) -> list[Any]:
    collected = []
    async for item in items:
        collected.append(item)
        if len(collected) == most:
            break
    return collected


def _run(awaitable: Awaitable[Any]) -> Any:
    """On the caller's thread and always on one loop, since a connection is often bound to both."""
    if not hasattr(_local, "loop"):
        _local.loop = asyncio.new_event_loop()
    # A notebook's own loop is waiting for this call, and would otherwise forbid a second.
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    task = asyncio.ensure_future(awaitable, loop=_local.loop)
    try:
        return _local.loop.run_until_complete(task)
    finally:
        task.cancel()  # if a time limit cut it short
        asyncio._set_running_loop(outer)
