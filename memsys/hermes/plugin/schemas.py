"""What the model is told. No tool has a parameter for the owner, the source, confidence or consent."""

from typing import Any

GUIDE = """# Long-term memory (memsys)
What the user says about themselves is remembered automatically, and relevant memories arrive with each message.
If you need one that did not arrive, use memsys_recall. When the user says that a memory is wrong, find its id with \
memsys_recall, then use memsys_correct.
When the user asks to forget something, a note from memsys usually comes with the message: tell them what it says. If \
none came, find the id and use memsys_forget. Never say that something is forgotten unless a note or that tool says so.
Never store guesses, or what you just recalled."""

SHARED_FILES = """
Everyone who talks to this agent sees what the `memory` tool saves. Save anything about this person or chat with \
memsys_remember instead."""


def _tool(name: str, description: str, required: dict[str, str], **optional: dict[str, Any]) -> dict[str, Any]:
    properties = {key: {"type": "string", "description": words} for key, words in required.items()} | optional
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": f"memsys_{name}", "description": description, "parameters": parameters}


_ID = "The memory's id, from memsys_recall."

TOOLS = [
    _tool(
        "remember",
        "Keep one lasting fact, preference or decision for later sessions. Secrets and sensitive data are refused.",
        {"text": "One statement that makes sense alone, in the user's language."},
        type={"type": "string", "enum": ["fact", "preference", "decision"]},
        expires={"type": "string", "description": "When it stops being true, if ever, such as 2026-03-01."},
    ),
    _tool("recall", "Search long-term memory. Gives memories with their ids.", {"query": "A question or topic."}),
    _tool("correct", "Replace a memory that is wrong.", {"id": _ID, "text": "The whole corrected statement."}),
    _tool("forget", "Erase one memory for good, when the user asks for that.", {"id": _ID}),
    _tool(
        "search_sessions",
        "Search this user's past conversations, by meaning and by keyword.",
        {"query": "What was talked about."},
    ),
    _tool("find_skill", "Find the installed skills that suit a task.", {"task": "What needs doing."}),
]
