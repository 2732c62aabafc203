"""Every kind of memory of one Hermes home, and the changes that must reach more than one of them."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.core.records import Hit, Outcome, Record, Scope
from memsys.engine import Config, Memory
from memsys.hermes.files.mirror import MirroredFiles
from memsys.hermes.history.losses import LossTracker
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.search import SessionSearch
from memsys.hermes.plugin.settings import Settings, SettingsError, data_folder
from memsys.hermes.scopes import HermesCaller, local_scope
from memsys.hermes.skills.search import Skills
from memsys.hermes.statements import unsaid

_SIMILAR = 3


def read_settings(home: Path) -> Settings:
    try:
        return Settings.read(home)
    except SettingsError as error:
        raise InvalidInputError(str(error)) from None


def catch_up(home: Path) -> None:
    """Do now what a running provider would do within seconds."""
    with closing(Workspace(home)) as workspace:
        workspace.reconcile()
        if workspace.memory.erase_withdrawn():
            workspace.reconcile()


class Workspace:
    def __init__(self, home: Path) -> None:
        if not home.is_dir():
            raise InvalidInputError(f"there is no Hermes home at {home}; set HERMES_HOME")
        self.home, settings = home, read_settings(home)
        config, folder = Config.load(settings.config), data_folder(home)
        folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as opened:
            self.memory = opened.enter_context(Memory.open(settings.location(home), config))
            # A ledger belongs to one store.
            no_ledger = config.model_copy(update={"ledger": None})
            turns = opened.enter_context(Memory.open(folder / "history.db", no_ledger))
            self.history = SessionSearch(home, turns, self._owner_of_session)
            self.files = MirroredFiles(home, self.memory, self._forget_removed)
            self.tracker = LossTracker(self.memory.store, Progress(home), local_scope(home))
            self.skills = Skills(home, config)
            self.close = opened.pop_all().close

    def reconcile(self) -> None:
        """Clear the history and the files of what the store has lost, and the store of what the files have."""
        for _ in range(2):  # the second time for the traces of new copies
            with self.files.lock, self.tracker.losses() as losses:
                try:
                    for loss in losses:
                        for session, at in loss.erasures.items():
                            self.history.erase(replace(loss.scope, session=session), at)
                        if (traces := [*loss.traces, *loss.lapsed]) and None not in loss.erasures:
                            self.history.forget(traces, loss.scope)
                finally:
                    self.files.reconcile(losses)

    def search(self, query: str, scope: Scope, k: int) -> list[Hit]:
        """Past sessions. It fails rather than show what was forgotten."""
        if self.tracker.is_behind(scope.owner):
            self.reconcile()
        return self.history.search(query, scope, k, self._withdrawn(scope))

    def note_memories(self, scope: Scope) -> None:
        with self.files.lock:  # under which consolidation makes trial copies, and erases them again
            self.tracker.note(scope.owner)

    def forget(self, id: str, scope: Scope) -> list[Hit]:
        """Erase a memory and its copies, and return similar ones that remain. A copy that fails is tried again."""
        erased = self.memory.would_forget(id, scope)
        self.note_memories(scope)
        self.memory.forget(id, scope)
        self.reconcile()
        return self.memory.recall_by_keywords(max(erased, key=lambda one: one.version).text, scope, k=_SIMILAR)

    def correct_as_agent(self, id: str, text: str, scope: Scope, at: datetime) -> Outcome:
        outcome = self.memory.correct(id, text, scope, at=at, source="agent")
        if outcome.id:
            self.reconcile()
        return outcome

    def _forget_removed(self, records: list[Record], entries: list[str], new: list[str]) -> None:
        """Their traces would also take what the files still say, and what may yet be reinstated."""
        for record in records:
            correction = unsaid("\n".join(new), [record.text])
            gone = unsaid(record.text, [*entries, *self._withdrawn(record.scope)])
            self.history.forget_text(gone, record.scope, correction)
            self.tracker.unwatch(record)

    def _withdrawn(self, scope: Scope) -> list[str]:
        return [record.text for record in self.memory.store.withdrawn(scope.owner)]

    def _owner_of_session(self, source: str | None, user_id: str | None) -> Scope | None:
        return HermesCaller(platform=source or "", user_id=user_id or "").scope(self.home)
