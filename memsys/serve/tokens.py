"""Who may call the server. The file holds only hashes, and a running server follows its changes."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import AwareDatetime, ValidationError, model_validator

from memsys.core.clock import now
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.files import create_private, replacing
from memsys.core.records import Owner, check_name
from memsys.core.settings import Section, explained

TOKENS_FORMAT = 1
Role = Literal["person", "agent", "evaluation", "monitor"]
OWNING_ROLES: tuple[Role, ...] = ("person", "agent")


class Token(Section):
    id: str
    """Names it in lists and commands, and is no part of the secret."""
    hash: str
    role: Role
    org: str | None = None
    user: str | None = None
    created: AwareDatetime
    expires: AwareDatetime | None = None

    @model_validator(mode="after")
    def _has_its_owner(self) -> Self:
        for name in ("org", "user") if self.role in OWNING_ROLES else ():
            check_name(name, getattr(self, name))
        return self

    @property
    def is_live(self) -> bool:
        return self.expires is None or now() < self.expires


class _Version(Section, extra="ignore"):
    memsys_tokens: int


class _Contents(_Version, extra="forbid"):
    tokens: list[Token]


class _Reading:
    """The file as it once was, arranged so that no request walks through every owner's token."""

    def __init__(self, stamp: object, tokens: list[Token]) -> None:
        self.stamp = stamp
        self.by_hash = {token.hash: token for token in tokens}
        self.evaluators = [token for token in tokens if token.role == "evaluation"]


class TokenFile:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self._reading = _Reading(None, [])
        self._unsaved: dict[str, Token] = {}

    def create(
        self, role: Role, owner: Owner | None = None, expires: datetime | None = None, *, save: bool = True
    ) -> tuple[Token, str]:
        """The token, and its secret, which cannot be had again. One that is not saved ends with this process."""
        secret = f"memsys_{secrets.token_urlsafe(32)}"
        org, user = owner or (None, None)
        token = Token(
            id=secrets.token_hex(8), hash=_hash(secret), role=role, org=org, user=user, created=now(), expires=expires
        )
        if save:
            with self._changing() as tokens:
                tokens.append(token)
        else:
            self._unsaved[token.hash] = token
        return token, secret

    def revoke(self, id: str) -> None:
        with self._changing() as tokens:
            if id not in (token.id for token in tokens):
                # Not quoted, since it may be the secret itself.
                raise InvalidInputError(f"{self.path} has no token with that id; see `memsys tokens list`")
            tokens[:] = [token for token in tokens if token.id != id]

    def check(self) -> None:
        """Raises if the file is damaged."""
        self._current()

    def live(self) -> list[Token]:
        return [token for token in self._current().by_hash.values() if token.is_live]

    def evaluators(self) -> list[Token]:
        return [token for token in self._current().evaluators if token.is_live]

    def find(self, secret: str) -> Token | None:
        """A look-up by hash takes no time that depends on how much of a secret is right."""
        token = self._current().by_hash.get(_hash(secret)) or self._unsaved.get(_hash(secret))
        return token if token and token.is_live else None

    def _current(self) -> _Reading:
        """The file is read again only when it has changed."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return _Reading(None, [])
        stamp = (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size)
        reading = self._reading
        if stamp != reading.stamp:
            reading = self._reading = _Reading(stamp, self._read())
        return reading

    def _read(self) -> list[Token]:
        try:
            data = self.path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            if (version := _Version.model_validate_json(data).memsys_tokens) != TOKENS_FORMAT:
                raise StoreError(f"{self.path} has token format {version}; this memsys reads {TOKENS_FORMAT}")
            return _Contents.model_validate_json(data).tokens
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from None
        except ValidationError as error:
            raise StoreError(str(explained(error, f"{self.path} is not a sound token file"))) from None

    @contextmanager
    def _changing(self) -> Iterator[list[Token]]:
        lock = Path(f"{self.path.resolve()}.lock")
        create_private(lock)
        with FileLock(lock, mode=0o600):
            tokens = [token for token in self._read() if token.is_live]
            yield tokens
            with replacing(self.path) as partial:
                contents = _Contents(memsys_tokens=TOKENS_FORMAT, tokens=tokens)
                partial.write_text(contents.model_dump_json(indent=1) + "\n", "utf-8")


def _hash(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
