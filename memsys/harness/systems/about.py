"""What a system in Python says of itself."""

import json
import re
from typing import Any

from pydantic import ValidationError

from memsys.core.errors import InvalidInputError
from memsys.core.settings import explained
from memsys.harness.systems.contract import About
from memsys.harness.systems.peers.catalogue import without_secrets

_SECRET_NAME = re.compile(r"(?i)(?:key|token|secret|password|credentials?|authorization)$")
_CREDENTIALS = re.compile(r"(://)(?:\S*@)?([^\s?#]*)\S*")


def about_of(system: object) -> About | None:
    """Its `about`, if that is a mapping of the documented keys: an attribute so named may serve another purpose."""
    said = getattr(system, "about", None)
    if not isinstance(said, dict) or said.keys().isdisjoint(About.model_fields):
        return None
    try:
        return About.model_validate(_without_secrets(json.loads(json.dumps(said, default=type_name))))
    except ValidationError as error:
        raise explained(error, "the system's `about`") from None
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"the system's `about` is not plain data: {error}") from None


def without_credentials(text: str) -> str:
    """A URL loses its user, password and query."""
    return _CREDENTIALS.sub(r"\1\2", text)


def type_name(value: object) -> str:
    """An object's own text may hold a key."""
    return type(value).__name__


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: "[masked]" if _SECRET_NAME.search(name) else _without_secrets(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return without_credentials(without_secrets(value)) if isinstance(value, str) else value
