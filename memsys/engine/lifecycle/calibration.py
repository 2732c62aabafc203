"""A migrated store carries the weights that were fitted for its embedding model, so that any config opens it."""

import hashlib
import io
import json
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from memsys.core.errors import ModelError
from memsys.engine.config import Config
from memsys.engine.fitted import files
from memsys.engine.fitted.association import association
from memsys.engine.store.store import Store
from memsys.models.download import cache_folder

CALIBRATION_FORMAT = 1
_SETTINGS = "settings.json"
_ASSOCIATION = "association.npz"


def pack(config: Config) -> bytes:
    """What a config has that depends on its embedder. The reranker's weights take only the first stage's sum."""
    settings = {"format": CALIBRATION_FORMAT, "recall": config.recall.model_dump(include={"weights"})}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(_SETTINGS, json.dumps(settings))
        archive.write(files.find(config.fitted, "association"), _ASSOCIATION)
    return packed.getvalue()


def adapted(config: Config, store: Store) -> Config:
    """The config that this store must be used with. One that names a model the store never had is refused."""
    with store.db.transaction("read"):
        active, wanted = store.embedders.having("active"), config.models.embedder
        if active is None:
            return config
        calibration, is_known = store.embedders.calibration(active), store.embedders.find(wanted) is not None
    if active.spec.key == wanted.key and not (calibration and association(config.fitted).embedder != wanted.key):
        return config
    if calibration is None or not (is_known or wanted.key == Config.load().models.embedder.key):
        raise store.embedders.mismatch(wanted)
    return unpack(calibration, config.replace({"models": {"embedder": active.spec.model_dump()}}))


def unpack(calibration: bytes, config: Config) -> Config:
    with zipfile.ZipFile(io.BytesIO(calibration)) as archive:
        settings = json.loads(archive.read(_SETTINGS))
        if settings["format"] != CALIBRATION_FORMAT:
            raise ModelError(f"the store's calibration has format {settings['format']}. Upgrade memsys.")
        own = [path.read_bytes() for path in sorted(Path(config.fitted).glob("*.npz"))] if config.fitted else []
        folder = cache_folder() / "calibrations" / hashlib.sha256(b"".join([calibration, *own])).hexdigest()[:16]
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
                files.copy(config.fitted, Path(partial, "files"))
                if _ASSOCIATION in archive.namelist():
                    archive.extract(_ASSOCIATION, Path(partial, "files"))
                with suppress(OSError):  # another process got there first
                    Path(partial, "files").rename(folder)
    return config.replace({"fitted": str(folder), "recall": {"weights": settings["recall"]["weights"]}})
