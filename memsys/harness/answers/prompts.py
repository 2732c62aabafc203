"""What a reader is given and what it gives back. There is one prompt for every system, condition and reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

# Spelt out, because `strftime` follows the locale.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


@dataclass(frozen=True)
class Prompt:
    question: str
    at: datetime
    context: str

    @property
    def text(self) -> str:
        notes = f"Notes from earlier conversations:\n{self.context}\n\n" if self.context else ""
        return (
            f"Today is {_date(self.at)}.\n\n{notes}"
            f"Answer the question in a few words.\nQuestion: {_one_line(self.question)}\nAnswer:"
        )


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int
    output_tokens: int
    ms: float
    flaws: tuple[str, ...] = ()
    """Keys of `FLAWS`."""


FLAWS = {
    "cut": "had their context cut to fit the reader",
    "unreadable": "held letters that the reader's vocabulary lacks",
    "truncated": "got a reply that was cut short; raise --max-tokens",
    "empty": "got an empty answer or a refusal",
    "estimated": "have estimated token counts, as the endpoint gave none",
}


class AnswerReader(Protocol):
    name: str
    """As reported."""
    identity: str
    """All that could change an answer, besides the prompt."""

    def answer(self, prompts: Sequence[Prompt]) -> Iterable[Reply]: ...


def line(text: str, at: datetime | None, speaker: str | None) -> str:
    """On one line, so that a memory cannot pose as another, or as the question."""
    return _one_line(f"- {f'({_date(at)})' if at else ''} {f'{speaker}:' if speaker else ''} {text}")


def _date(at: datetime) -> str:
    return f"{at.day} {_MONTHS[at.month - 1]} {at.year}"


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())
