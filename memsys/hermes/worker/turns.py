"""Give each turn's words to extraction once, and keep what the model should hear of it."""

from collections.abc import Callable
from datetime import datetime

from memsys.core.checks import MAX_TEXT_CHARS
from memsys.core.records import Scope
from memsys.hermes.history.messages import own_words, without_recalled
from memsys.hermes.plugin.failures import note_failure
from memsys.hermes.workspace import Workspace
from memsys.text.notes import forgetting_note

_TURNS_KEPT = 1_000


class Turns:
    """A message may be read before its turn ends: if it asks to forget, or if the model stores something."""

    def __init__(self, workspace: Callable[[], Workspace]) -> None:
        self._workspace = workspace
        self._has_forgotten: dict[str, bool] = {}
        """By the id of each turn whose message was read."""
        self._notes: dict[Scope, str] = {}

    def read(self, turn: str, said: str, replied: str, speaker: Scope, at: datetime | None) -> None:
        """Only the thread that writes may call this."""
        workspace, words = self._workspace(), "" if turn in self._has_forgotten else own_words(said)
        if len(words) > MAX_TEXT_CHARS:
            note_failure(workspace.home, "turn", f"a message of over {MAX_TEXT_CHARS:,} characters was not read")
            words = ""
        outcomes = workspace.memory.extract([{"role": "user", "content": words}], speaker, at=at) if words else []
        has_forgotten = self._has_forgotten.get(turn) or any(one.status == "withdrawn" for one in outcomes)
        if turn and turn not in self._has_forgotten:
            self._has_forgotten[turn] = has_forgotten
            if len(self._has_forgotten) > _TURNS_KEPT:
                del self._has_forgotten[next(iter(self._has_forgotten))]
        if note := forgetting_note(outcomes, workspace.memory.withdrawn_until(outcomes, speaker)):
            self._notes[speaker] = note
        # A reply that confirms what was forgotten may name it, and the next short answer would be stored with that.
        if not has_forgotten and (reply := without_recalled(replied)):
            workspace.memory.extract([{"role": "assistant", "content": reply}], speaker, at=at)

    def take_note(self, speaker: Scope) -> str:
        """What came of the speaker's last request to forget, unless the model has been told."""
        return self._notes.pop(speaker, "")
