"""Empty memories for evaluating a running server. They lie in a store of their own, apart from real users' data."""

import re
import secrets
import threading
import time
from contextlib import suppress

import jwt

from memsys.core.digests import digest
from memsys.core.errors import NotFoundError
from memsys.core.locations import in_schema, is_url, split_schema
from memsys.core.records import Owner, Scope
from memsys.engine import Config, Memory
from memsys.serve.tokens import Token, TokenFile

SANDBOX_SECONDS = 86_400
TOKEN_SECONDS = 900
PREFIX = "sandbox."

_SANDBOX = r"(?P<parent>[0-9a-f]{16})-(?P<end>[0-9]{1,12})-[0-9a-f]{32}"


class Sandboxes:
    """Ids and tokens carry all their state, so any process with the same token file and database honours them."""

    def __init__(self, location: str, real: Memory, tokens: TokenFile) -> None:
        self._location, self._real, self._tokens = location, real, tokens
        self._lock = threading.Lock()
        self._opened: dict[str, Memory] = {}
        self._latest: tuple[int, str] | None = None

    def close(self) -> None:
        for memory in self._opened.values():
            memory.close()

    def create(self, parent: Token) -> str:
        self.memory()  # so that a store that cannot be opened fails here
        return f"{parent.id}-{int(time.time()) + SANDBOX_SECONDS}-{secrets.token_hex(16)}"

    def mint(self, parent: Token, sandbox: str, org: int, user: int) -> str:
        end = min(_end_of(sandbox, parent), int(time.time()) + TOKEN_SECONDS)
        return PREFIX + jwt.encode({"org": f"{sandbox}/{org}", "user": str(user), "exp": end}, parent.hash, "HS256")

    def verify(self, secret: str) -> tuple[Token, Owner] | None:
        """The evaluation token that minted it, and its owner. It is valid only while that token is."""
        for parent in self._tokens.evaluators():
            with suppress(jwt.InvalidTokenError):
                claims = jwt.decode(secret.removeprefix(PREFIX), parent.hash, ["HS256"])
                return parent, (claims["org"], claims["user"])
        return None

    def delete(self, parent: Token, sandbox: str) -> None:
        _end_of(sandbox, parent)
        for org, user in self.memory().store.owners():
            if org.startswith(f"{sandbox}/"):
                self.memory().erase(Scope(org=org, user=user))

    def sweep(self) -> None:
        """Erase what runs that were cut short left behind. A live story keeps its past, as its clock is simulated."""
        parents = {token.id for token in self._tokens.evaluators()}
        for org, user in self.memory().store.owners() if parents or self._opened else ():
            found = re.match(_SANDBOX, org)
            if found and (found["parent"] not in parents or int(found["end"]) <= time.time()):
                self.memory().erase(Scope(org=org, user=user))

    def memory(self) -> Memory:
        """With the embedding model that the real store has now; each model has a store of its own."""
        with self._lock:
            generation = self._real.store.generation()
            if self._latest is None or self._latest[0] != generation:
                config = self._real.adapted_config().replace({"ledger": None})
                location = self._beside(config)
                if location not in self._opened:
                    self._opened[location] = Memory.open(location, config)
                self._latest = generation, location
            return self._opened[self._latest[1]]

    def _beside(self, config: Config) -> str:
        real, model = self._location, config.models.embedder.key
        if not is_url(real):
            return f"{self._real.store.file}.sandbox-{digest(model, 12)}"
        return in_schema(real, f"memsys_sandbox_{digest(f'{split_schema(real)[1]} {model}', 12)}")


def _end_of(sandbox: str, parent: Token) -> int:
    found = re.fullmatch(_SANDBOX, sandbox)
    # An hour's allowance, for the clocks of other machines.
    if not found or found["parent"] != parent.id or not 0 < int(found["end"]) - time.time() < SANDBOX_SECONDS + 3600:
        raise NotFoundError("no such sandbox, or it has ended")
    return int(found["end"])
