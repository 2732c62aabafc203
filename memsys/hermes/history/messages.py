"""Find the user's own words in a message. Hermes adds notes, quotations and files, and writes some messages itself."""

import regex

from memsys.hermes.history.state_db import FROM_BOT
from memsys.text.context import without_context

_RECALLED = regex.compile(r"<memory-context>.*?(?:</memory-context>|\Z)", regex.DOTALL)
_ATTACHED = regex.compile(r"\n\n--- (?:Attached Context|Context Warnings) ---\n.*", regex.DOTALL)
# Nothing marks where these end, so none of such a message is known to be the user's.
_UNBOUNDED = regex.compile(
    r"^\[(?:IMPORTANT:|SYSTEM:|ASYNC DELEGATION|Background process|Continuing toward|CONTEXT COMPACTION|Content of )",
    regex.MULTILINE,
)
# Greedy, since a quotation inside a note may hold brackets of its own.
_NOTES = regex.compile(r"\A(?:.*\n\[New message\]\n|\[.*\](?:\n\n|\Z))", regex.DOTALL)


def own_words(message: str) -> str:
    text = without_recalled(_ATTACHED.sub("", message))
    return "" if _UNBOUNDED.search(text) or text.startswith(FROM_BOT) else _NOTES.sub("", text).strip()


def without_recalled(message: str) -> str:
    return without_context(_RECALLED.sub("", message)).strip()
