"""The features of one store, through each interface that users call. A call that fails raises."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import urllib3
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from benchmarks.commands import MEMSYS, run, servers
from memsys.core.clock import now
from memsys.core.errors import MemsysError
from memsys.core.records import Scope
from memsys.engine.memory import Memory
from memsys.hermes.install import install
from memsys.hermes.plugin.failures import failures_since
from memsys.hermes.plugin.link import link_to
from memsys.hermes.plugin.provider import Provider
from memsys.serve.tokens import TokenFile

PERSON = Scope(user="default")
"""Who Hermes takes the person at the keyboard to be."""
REPLY = "Thanks, noted."

Calls = dict[str, Callable[..., object]]
"""By feature."""


def turn(said: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": said}, {"role": "assistant", "content": REPLY}]


@contextmanager
def library(store: Path) -> Iterator[Calls]:
    with Memory.open(store) as memory:
        memory.warm_up(PERSON)
        yield {
            "remember": lambda text: memory.remember(text, PERSON),
            "recall": lambda query: memory.recall(query, PERSON),
            "context": lambda query: memory.context(query, PERSON),
            "extract": lambda said: memory.extract(turn(said), PERSON),
            "correct": lambda id, text: memory.correct(id, text, PERSON),
            "history": lambda id: memory.history(id, PERSON),
            "forget": lambda id: memory.forget(id, PERSON),
            "list": lambda: memory.memories(PERSON),
            "export": lambda: memory.export(PERSON),
            "import": lambda file: memory.import_(file.read_bytes(), PERSON),
            "erase": lambda project: memory.erase(replace(PERSON, project=project)),
            "backup": lambda: memory.backup(store.with_suffix(".bak")),
        }


@contextmanager
def command_line(store: Path) -> Iterator[Calls]:
    def command(name: str, *arguments: str | Path) -> None:
        done = run([MEMSYS, name, f"--store={store}", *arguments], check=False)
        if done.returncode and not done.stdout.startswith("rejected"):
            raise MemsysError(f"memsys {name} failed: {done.stderr.strip()[-500:]}")

    yield {
        "remember": lambda text: command("remember", "--", text),
        "recall": lambda query: command("recall", "--", query),
        "correct": lambda id, text: command("correct", "--", id, text),
        "history": lambda id: command("history", id),
        "forget": lambda id: command("forget", id),
        "list": lambda: command("list"),
        "export": lambda: command("export"),
        "import": lambda file: command("import", file),
        "erase": lambda project: command("forget", "--all", f"--project={project}"),
        "backup": lambda: command("backup", store.with_suffix(".bak")),
    }


def _agent_calls(call: Callable[..., None]) -> Calls:
    """HTTP and MCP give these the same names and arguments."""
    return {
        "remember": lambda text: call("remember", text=text),
        "recall": lambda query: call("recall", query=query),
        "context": lambda query: call("context", query=query),
        "extract": lambda said: call("extract", messages=turn(said)),
        "correct": lambda id, text: call("correct", id=id, text=text),
        "forget": lambda id: call("forget", id=id),
    }


@contextmanager
def http(store: Path) -> Iterator[Calls]:
    tokens = TokenFile(store.with_suffix(".tokens"))
    headers = {"Authorization": f"Bearer {tokens.create('person', PERSON.owner)[1]}"}
    variables = {"MEMSYS_STORE": str(store), "MEMSYS_TOKENS": str(tokens.path), "MEMSYS_CONFIG": "default"}
    with servers(1, variables, store.parent) as running, urllib3.connection_from_url(next(iter(running))) as pool:

        def call(route: str, **body: object) -> None:
            method = "POST" if body else "GET"
            response = pool.request(method, f"/v1/{route}", json=body or None, headers=headers, timeout=120)
            if response.status >= 300:
                raise MemsysError(f"/v1/{route} answered {response.status}: {response.data[:500]!r}")

        yield _agent_calls(call) | {
            "history": lambda id: call("history", id=id),
            "page": lambda: call("memories", view="current"),
            "search": lambda words: call("memories", contains=words),
            "export": lambda: call("export"),
            "erase": lambda project: call("erase", project=project, confirm="erase"),
        }


@contextmanager
def mcp(store: Path) -> Iterator[Calls]:
    server = StdioServerParameters(command=MEMSYS, args=["mcp", f"--store={store}"], env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(tool: str, **arguments: Any) -> None:
            if (result := portal.call(client.call_tool, tool, arguments)).is_error:
                raise MemsysError(f"the MCP tool {tool} failed: {result.content}")

        yield _agent_calls(call)


@contextmanager
def hermes(store: Path) -> Iterator[Calls]:
    """The provider's hooks, with its real worker. Hermes itself is not needed to call them."""
    home, start = store.with_name("hermes"), now()
    install(home, store=str(store))
    # An agent for each, since a turn that is open changes what a tool call does.
    tools, hearing, finishing = Provider(), Provider(), Provider()
    for number, provider in enumerate((tools, hearing, finishing)):
        provider.initialize(f"session-{number}", hermes_home=str(home), platform="cli")

    def tool(name: str, **arguments: str) -> None:
        if error := json.loads(tools.handle_tool_call(f"memsys_{name}", arguments)).get("error"):
            raise MemsysError(f"the Hermes tool {name} failed: {error}")

    def finish_turn(said: str) -> None:
        finishing.sync_turn(said, REPLY)
        if write := finishing._last_write:  # no hook waits for it without a limit
            write.done.wait()

    try:
        yield {
            "remember": lambda text: tool("remember", text=text),
            "recall": lambda query: tool("recall", query=query),
            "context": hearing.prefetch,
            "extract": finish_turn,
            "correct": lambda id, text: tool("correct", id=id, text=text),
            "forget": lambda id: tool("forget", id=id),
        }
        if failures := failures_since(home, start):
            raise MemsysError(f"the Hermes provider noted a failure: {failures[0]}")
    finally:
        worker = link_to(home).process
        link_to(home).close()
        if worker:
            worker.wait()


INTERFACES: dict[str, Callable[[Path], AbstractContextManager[Calls]]] = {
    "library": library,
    "command line": command_line,
    "HTTP": http,
    "MCP": mcp,
    "Hermes": hermes,
}
