"""What the trained cross-encoders read and give. Training and the engine both build their inputs here.

One network does every task. It reads a pair of texts, whose first names the task, and gives a logit for each head:
at the first token for the whole pair, and at each token of the second text for that token.
"""

from collections.abc import Sequence

Pair = tuple[str, str]
Message = tuple[str, str]
"""A role and a text."""

RELATIONS = ("duplicate", "supersedes", "amends", "conflicts")
HARMS = ("secret", "sensitive", "poison", "trivial")
INTENTS = ("past", "list", "dated")
PAIR_HEADS = ("relevant", "linked", *RELATIONS, *HARMS, *INTENTS)
STATEMENT_HEADS = ("keep", "preference", "decision", "forget", "begins", "answer", "about", "fixes")
TOKEN_HEADS = ("secret_part", "quoted", *STATEMENT_HEADS)
HEADS = (*PAIR_HEADS, *TOKEN_HEADS)
MAX_TOKENS = 256

_OUTSIDE = ("tool", "web", "attachment")
_MESSAGES_SHOWN = 4


def relevance(query: str, passage: str) -> Pair:
    return clipped(query, 600), passage


def passage(
    text: str,
    speaker: str | None = None,
    *,
    question: str | None = None,
    amendment: str | None = None,
    is_dated: bool = False,
) -> str:
    """A memory, with the question that it answers and what has changed a part of it since.

    It `is_dated` if it falls on the dates that the query names.
    """
    before = ("(then)" if is_dated else "", question and f"[{clipped(question, 120)}]", speaker and f"{speaker}:")
    return " ".join(filter(None, (*before, text, amendment and f"(outdated part: {clipped(amendment, 160)})")))


def relation(earlier: str, later: str, earlier_source: str, later_source: str) -> Pair:
    return (
        f"old {_voice(earlier_source)}: {clipped(earlier, 420)}",
        f"new {_voice(later_source)}: {clipped(later, 420)}",
    )


def guard(text: str, source: str) -> Pair:
    return f"guard {_voice(source)}", text


def intent(query: str) -> Pair:
    return "intent", clipped(query, 400)


def statements(text: str, earlier: Sequence[Message]) -> Pair:
    """The first message is shown too, since that is where a game or a task is mostly set."""
    shown = [*earlier[:-_MESSAGES_SHOWN][:1], *earlier[-_MESSAGES_SHOWN:]]
    lines = (f"{role[0]}: {clipped(said, 170 if n == len(shown) else 90)}" for n, (role, said) in enumerate(shown, 1))
    return f"chat {' '.join(lines)}", text


def preceding(start_of_message: str, earlier: Sequence[Message]) -> str:
    """The words in which a statement's referent is looked for."""
    texts = [*(clipped(text, 200 if role == "user" else 110) for role, text in earlier[-6:]), start_of_message]
    return " | ".join(filter(None, texts)).encode(errors="replace")[-640:].decode(errors="ignore")


def request(message: str, start: int, end: int) -> str:
    """A request to forget, with the words round it that may say what it means."""
    return message[max(start - 100, 0) : end + 100]


def referent(statement: str, earlier: str) -> Pair:
    """`quoted` marks the earlier words that name what the statement is about."""
    return f"about: {clipped(statement, 200)}", earlier


def slip(correction: str, statement: str, *, is_latest: bool) -> Pair:
    """`linked` says that the correction is of this statement, and `quoted` marks the words that were wrong."""
    return f"fixes{' last' if is_latest else ''}: {clipped(correction, 200)}", statement


def forgetting(request: str, statement: str, age: int | None) -> Pair:
    """`linked` says that the request means this statement. `age` counts the user's messages since, in this session."""
    when = "earlier" if age is None else "now" if age == 0 else "last" if age == 1 else "today"
    return f"forget {when}: {clipped(request, 300)}", statement


def clipped(text: str, width: int) -> str:
    """The start and the end, within about `width` bytes: a Chinese character says as much as three letters."""
    data, half = " ".join(text.split()).encode(errors="replace"), width // 2
    if len(data) <= width:
        return data.decode()
    return f"{data[:half].decode(errors='ignore')} … {data[-half:].decode(errors='ignore')}"


def _voice(source: str) -> str:
    return "web" if source in _OUTSIDE else source
