"""Who may call the server. The file holds only hashes, and a running server follows its changes."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import AwareDatetime, ValidationError, model_validator

from memsys.core.clock import now
from memsys.core.digests import digest, stamp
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
    """A secret has 256 random bits, so a slow hash would add nothing."""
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


class TokenFile:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self._unsaved: dict[str, Token] = {}

    def create(
        self, role: Role, owner: Owner | None = None, expires: datetime | None = None, *, save: bool = True
    ) -> tuple[Token, str]:
        """The token, and its secret, which cannot be had again. One that is not saved ends with this process."""
        secret = f"memsys_{secrets.token_urlsafe(32)}"
        org, user = owner or (None, None)
        token = Token(
            id=secrets.token_hex(8), hash=digest(secret), role=role, org=org, user=user, created=now(), expires=expires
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
        by_hash, _ = self._current()
        return [token for token in by_hash.values() if token.is_live]

    def evaluators(self) -> list[Token]:
        _, evaluators = self._current()
        return [token for token in evaluators if token.is_live]

    def find(self, secret: str) -> Token | None:
        """A look-up by hash takes no time that depends on how much of a secret is right."""
        by_hash, _ = self._current()
        token = by_hash.get(digest(secret)) or self._unsaved.get(digest(secret))
        return token if token and token.is_live else None

    def _current(self) -> tuple[dict[str, Token], list[Token]]:
        try:
            return _indexed(self.path, stamp(self.path))
        except FileNotFoundError:
            return {}, []

    @contextmanager
    def _changing(self) -> Iterator[list[Token]]:
        lock = Path(f"{self.path.resolve()}.lock")
        create_private(lock)
        with FileLock(lock, mode=0o600):
            tokens = [token for token in _read(self.path) if token.is_live]
            yield tokens
            with replacing(self.path) as partial:
                contents = _Contents(memsys_tokens=TOKENS_FORMAT, tokens=tokens)
                partial.write_text(contents.model_dump_json(indent=1) + "\n", "utf-8")


@lru_cache(maxsize=1)
def _indexed(path: Path, _stamp: object) -> tuple[dict[str, Token], list[Token]]:
    """All tokens by hash, and the evaluators', so that no request reads the file or walks through every token."""
    tokens = _read(path)
    return {token.hash: token for token in tokens}, [token for token in tokens if token.role == "evaluation"]


def _read(path: Path) -> list[Token]:
    try:
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        if (version := _Version.model_validate_json(data).memsys_tokens) != TOKENS_FORMAT:
            raise StoreError(f"{path} has token format {version}; this memsys reads {TOKENS_FORMAT}")
        return _Contents.model_validate_json(data).tokens
    except FileNotFoundError:
        return []
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise StoreError(str(explained(error, f"{path} is not a sound token file"))) from None
