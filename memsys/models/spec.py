"""Which model to run."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from memsys.core.digests import stamp
from memsys.core.errors import ModelError
from memsys.core.settings import Section


class ModelSpec(Section):
    name: str
    """A Hugging Face repository, or a local folder."""
    revision: str = "main"
    download_mb: int | None = None

    @property
    def key(self) -> str:
        return f"{self.name}@{self.revision}"


class ModelsConfig(Section):
    embedder: ModelSpec
    reranker: ModelSpec | None = None

    @property
    def roles(self) -> dict[str, ModelSpec]:
        return {role: spec for role, spec in self if spec}


class AdaptedSpec(ModelSpec):
    """A downloaded model with adapters that memsys trained."""

    adapter: Path
    checksum: str

    @property
    def base(self) -> ModelSpec:
        return ModelSpec(name=self.name, revision=self.revision, download_mb=self.download_mb)

    @property
    def key(self) -> str:
        return f"{self.base.key}+{self.checksum}"


def adapted_spec(path: Path) -> AdaptedSpec:
    try:
        return _adapted_spec(path, stamp(path))
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise ModelError(f"cannot read {path} ({type(error).__name__})") from error


@lru_cache(maxsize=16)
def _adapted_spec(path: Path, _: object) -> AdaptedSpec:
    with np.load(path, allow_pickle=False) as file:
        base = json.loads(str(file["about"]))["base"]
    return AdaptedSpec(**base, adapter=path, checksum=hashlib.sha256(path.read_bytes()).hexdigest()[:12])
