"""A message of a log, whatever its file's shape."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Role = Literal["user", "assistant"]
Counts = Counter[str]
"""What became of a log's messages, by a phrase for the person who gave it."""


@dataclass(frozen=True, slots=True)
class Message:
    user: str
    """Whose conversation it is, also if the assistant speaks. Empty if the log does not say."""
    session: str
    role: Role
    text: str
    at: datetime | None = None
    is_sensitive: bool = False

    @property
    def conversation(self) -> tuple[str, str]:
        return self.user, self.session
