"""Find what was really said in a message. Hermes adds notes, quotations and files, and writes some messages itself."""

import json

import regex

from memsys.text.context import without_context

_FROM_BOT = "Message from 🤖 "
"""How Hermes opens one bot's message to another."""

_RECALLED = regex.compile(r"<memory-context>.*?(?:</memory-context>|\Z)", regex.DOTALL)
_ATTACHED = regex.compile(r"\n\n--- (?:Attached Context|Context Warnings) ---\n.*", regex.DOTALL)
# Nothing marks where these end, so none of such a message is known to be the user's.
_UNBOUNDED = regex.compile(
    r"^\[(?:IMPORTANT:|SYSTEM:|ASYNC DELEGATION|Background process|Continuing toward|CONTEXT COMPACTION|Content of )",
    regex.MULTILINE,
)
# Greedy, since a quotation inside a note may hold brackets of its own.
_NOTES = regex.compile(r"\A(?:.*\n\[New message\]\n|\[.*\](?:\n\n|\Z))", regex.DOTALL)
_STRUCTURED = "\0json:"
_SKILL_CALL = "[IMPORTANT: The user has invoked the "
_SKILL_INSTRUCTION = regex.compile(
    r".*alongside the skill invocation: (.*?)(?:\n\n\[Runtime note:|\Z)"
    r"|.*?\nUser instruction: (.*?)(?:\n\n\[Loaded as part of the |\Z)",
    regex.DOTALL,
)
# What Hermes adds to a conversation: recalled memories, and the summaries and task lists of compression.
_ADDED = regex.compile(
    rf"{_RECALLED.pattern}"
    r"|^\[(?:END OF )?PRIOR CONTEXT — [^\]\n]{0,80}\]"
    r"|^\[CONTEXT (?:COMPACTION|SUMMARY).*?(?:--- END OF CONTEXT SUMMARY[^\n]*|\Z)"
    r"|^\[Your active task list was preserved.*",
    regex.DOTALL | regex.MULTILINE,
)


def own_words(message: str) -> str:
    """What the user wrote, and did not quote or attach."""
    text = without_recalled(_ATTACHED.sub("", message))
    return "" if _UNBOUNDED.search(text) or text.startswith(_FROM_BOT) else _NOTES.sub("", text).strip()


def without_recalled(message: str) -> str:
    return without_context(_RECALLED.sub("", message)).strip()


def spoken(content: object) -> str:
    """The text of a message in `state.db`, less what Hermes added."""
    if not isinstance(content, str) or content.startswith(_FROM_BOT):
        return ""
    text = _text_parts(content.removeprefix(_STRUCTURED)) if content.startswith(_STRUCTURED) else content
    if text.startswith(_SKILL_CALL):
        found = _SKILL_INSTRUCTION.match(text)
        text = (found[1] or found[2] or "") if found else ""
    return _ADDED.sub("", text).replace("\0", " ").strip()


def _text_parts(encoded: str) -> str:
    try:
        parts = json.loads(encoded)
    except (ValueError, RecursionError):
        return ""
    listed = parts if isinstance(parts, list) else [parts]
    texts = [part.get("text") if isinstance(part, dict) else part for part in listed]
    return "\n".join(text for text in texts if isinstance(text, str))
