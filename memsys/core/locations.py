"""Where a store lies: a file, or a schema of a PostgreSQL database."""

import os
import re

from memsys.core.errors import StoreError

Location = str | os.PathLike[str]
IN_MEMORY = ":memory:"

_SCHEMA = re.compile(r"(?<=[?&])schema=([^&]*)&?")


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def in_schema(url: str, schema: str) -> str:
    """Another store in the same database."""
    return f"{url}{'&' if '?' in url else '?'}schema={schema}"


def split_schema(url: str, default: str = "memsys") -> tuple[str, str]:
    """The URL as PostgreSQL takes it, and the schema that it names. Of several, the last counts."""
    schema = [default, *_SCHEMA.findall(url)][-1]
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
        raise StoreError("schema= in the URL must be lower-case letters, digits and underscores")
    return _SCHEMA.sub("", url).rstrip("?&"), schema
