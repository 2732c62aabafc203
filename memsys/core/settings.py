"""Settings that are read from TOML and validated."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from memsys.core.errors import InvalidInputError

Chance = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[float, Field(gt=0, le=365_000)]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explained(error: ValidationError, origin: object) -> InvalidInputError:
    """Name each faulty key. Values are left out, because one might be a secret."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    return InvalidInputError(f"{origin}: {'; '.join(faults)}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InvalidInputError(f"{path}: not valid TOML: {error}") from None
