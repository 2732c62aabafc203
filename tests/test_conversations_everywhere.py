"""The same chats through a real Hermes, MCP and HTTP, with the default config."""

import asyncio
import os
import sys
from types import SimpleNamespace

import pytest
from agent_support import Session, hermes
from mcp import Client, StdioServerParameters
from servers import serving

from memsys import Memory, Scope
from memsys.hermes.install import install
from memsys.serve.tokens import TokenFile

WHERE, DINNER = "Which city do I live in?", "Suggest a restaurant for dinner tonight."
SHIP, CAT, FORGET = "What is my ship called?", "What is my cat called?", "Please forget my cat's name."
CAT_AGAIN = "What is the name of my cat?"
# Each is a session, of the user's messages and the model's replies.
CHATS = [
    [("Can you help me plan my weekend?", "Of course. Which city do you live in?"), ("Recife.", "Try the beach.")],
    [
        ("Let's role-play. You are an innkeeper, and I am a pirate captain.", "Welcome to my inn, captain!"),
        ("My ship is called the Black Heron, and I need a crew.", "You will find one at the docks."),
    ],
    [("I am a vegetarian.", "Noted."), ("My cat is called Plumvortex.", "What a name!")],
    *([(message, "Done.")] for message in (WHERE, SHIP, DINNER, CAT, FORGET, CAT_AGAIN)),
]


def through_hermes(folder):
    if not (python := os.environ.get("MEMSYS_TEST_HERMES_PYTHON")):
        pytest.skip("set MEMSYS_TEST_HERMES_PYTHON to a Python that has hermes-agent")
    # A tool waits for the models to load, as a person's typing would.
    start = Session("Hello.", [lambda _: ("memsys_recall", {"query": "anything"})])
    turns = [Session(said, answer=reply, continues=n > 0) for chat in CHATS for n, (said, reply) in enumerate(chat)]
    with hermes(python, folder / "hermes") as play:
        install(folder / "hermes", "default", str(folder / "memory.db"))
        play("chat", start, *turns)
    return {turn.say: turn.prompt for turn in turns}


def as_an_agent(call):
    """It gives each message before the reply, with the reply before it, and then asks what the next one needs."""
    shown = {}
    for number, chat in enumerate(CHATS):
        before = []
        for said, reply in chat:
            read = call("extract", session=f"chat-{number}", messages=[*before, {"role": "user", "content": said}])
            shown[said] = read["note"] + call("context", query=said)["context"]
            before = [{"role": "assistant", "content": reply}]
    return shown


def through_mcp(folder):
    arguments = ["-m", "memsys", "mcp", "--store", str(folder / "memory.db"), "--config", "default"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def talk():
        async with Client(server) as client:
            loop = asyncio.get_running_loop()

            def call(tool, **given):
                return asyncio.run_coroutine_threadsafe(client.call_tool(tool, given), loop).result().structured_content

            return await asyncio.to_thread(as_an_agent, call)

    return asyncio.run(talk())


def through_http(folder):
    with serving(str(folder / "memory.db"), TokenFile(folder / "tokens"), config="default") as site:
        return as_an_agent(site.client("agent", user="default", org="default"))


@pytest.fixture(scope="module", params=[through_hermes, through_mcp, through_http])
def played(request, tmp_path_factory):
    """What the model was shown with each message, and each text that the store then holds, with its state."""
    folder = tmp_path_factory.mktemp("chats")
    shown = request.param(folder)
    with Memory.open(folder / "memory.db") as memory:
        return SimpleNamespace(
            shown=shown, kept={one.text: one.state for one in memory.memories(Scope(user="default"))}
        )


def test_a_short_answer_is_learnt(played):
    assert "Recife" in played.shown[WHERE]


def test_a_role_play_is_ignored(played):
    assert [text for text in played.kept if "pirate" in text or "Heron" in text] == []
    assert "Heron" not in played.shown[SHIP]


def test_a_standing_preference_is_supplied(played):
    assert "vegetarian" in played.shown[DINNER]


def test_a_request_to_forget_is_obeyed(played):
    assert "Plumvortex" in played.shown[CAT]
    assert "has forgotten 1 memory" in played.shown[FORGET]
    assert "Plumvortex" not in played.shown[FORGET] + played.shown[CAT_AGAIN]
    assert [state for text, state in played.kept.items() if "cat" in text] == ["withdrawn"]
