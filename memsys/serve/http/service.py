"""What one server process holds open, and its upkeep."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Literal

from memsys.core.errors import InvalidInputError
from memsys.core.locations import IN_MEMORY
from memsys.core.records import Owner, Scope, Source
from memsys.engine import Config, Memory
from memsys.serve.flags import FlagStore
from memsys.serve.http.listing import Listings
from memsys.serve.http.metrics import Metrics
from memsys.serve.http.sandboxes import PREFIX, Sandboxes
from memsys.serve.sweeping import sweeping
from memsys.serve.tokens import Role, Token, TokenFile

CallerRole = Role | Literal["sandbox"]


@dataclass(frozen=True, slots=True)
class Caller:
    role: CallerRole
    token: Token
    """For a sandbox's token, the one that minted it."""
    owner: Owner

    @property
    def source(self) -> Source:
        """Of what it writes, unless it names another."""
        return "agent" if self.role == "agent" else "user"

    def scope(self, project: str | None = None, session: str | None = None) -> Scope:
        return Scope(org=self.owner[0], user=self.owner[1], project=project, session=session)


class Service:
    def __init__(self, location: str, config: Config, tokens: TokenFile) -> None:
        if location == IN_MEMORY:
            raise InvalidInputError("a server needs a SQLite file or a postgresql:// URL")
        self.tokens, self.metrics = tokens, Metrics()
        tokens.check()  # a damaged file should stop the start, not each request
        with ExitStack() as opened:
            self.memory = opened.enter_context(Memory.open(location, config))
            self.store = self.memory.store
            self.flags, self.listings = FlagStore(self.store), Listings(self.memory)
            self.sandboxes = opened.enter_context(closing(Sandboxes(location, self.memory, tokens)))
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def identify(self, secret: str) -> Caller | None:
        if secret.startswith(PREFIX):
            minted = self.sandboxes.verify(secret)
            return Caller("sandbox", *minted) if minted else None
        token = self.tokens.find(secret)
        return Caller(token.role, token, (token.org or "", token.user or "")) if token else None

    def memory_of(self, caller: Caller) -> Memory:
        return self.sandboxes.memory() if caller.role == "sandbox" else self.memory

    def start_sweeping(self) -> None:
        self._opened.enter_context(sweeping(self.memory, self._after_sweep))

    def _after_sweep(self) -> None:
        self.metrics.last_sweep.set_to_current_time()
        self.sandboxes.sweep()
