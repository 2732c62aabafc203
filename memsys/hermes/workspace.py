"""Every kind of memory of one Hermes home, and the changes that must reach more than one of them."""

import time
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path

from memsys.engine.config import Config
from memsys.engine.errors import InvalidInputError
from memsys.engine.lifecycle.versions import find, versions
from memsys.engine.memory import Memory
from memsys.engine.records import Outcome, Record, Scope
from memsys.hermes.history import History
from memsys.hermes.mirror import MirroredFiles
from memsys.hermes.plugin.settings import Settings, SettingsError, data_folder
from memsys.hermes.scopes import Caller
from memsys.hermes.skills import Skills

_DAY_SECONDS = 86_400


def read_settings(home: Path) -> Settings:
    try:
        return Settings.read(home)
    except SettingsError as error:
        raise InvalidInputError(str(error)) from None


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
            self._turns = opened.enter_context(Memory.open(folder / "history.db", no_ledger))
            self.history = History(home, self._turns, self._owner_of_session)
            self.files = MirroredFiles(home, self.memory)
            self.skills = Skills(home, config)
            self.close = opened.pop_all().close

    def reconcile(self) -> None:
        for text, scope in self.files.reconcile():
            self.history.forget_text(text, scope)

    def forget(self, id: str, scope: Scope) -> list[Record]:
        """Erase a memory and its copies, and return its versions. The copies go first, so a failure can be retried."""
        get = partial(self.memory._store.get, scope.owner)
        erased = versions(get, find(get, id, scope))
        for record in erased:
            self.files.discard_as(record.text, scope)
            self.history.forget_text(record.text, scope)
        self.memory.forget(id, scope)
        self.reconcile()
        return erased

    def correct_as_agent(self, id: str, text: str, scope: Scope, at: datetime) -> Outcome:
        outcome = self.memory.correct(id, text, scope, at=at, source="agent")
        if outcome.id:
            self.reconcile()
        return outcome

    def sweep_if_due(self) -> None:
        """Once a day, however many processes share the home."""
        mark = data_folder(self.home) / "swept"
        if not mark.exists() or abs(time.time() - mark.stat().st_mtime) >= _DAY_SECONDS:
            self.memory.sweep()
            self._turns.sweep()
            mark.touch(mode=0o600)

    def _owner_of_session(self, source: str | None, user_id: str | None) -> Scope | None:
        return Caller(platform=source or "", user_id=user_id or "").scope(self.home)
