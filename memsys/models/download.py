"""Find a model's ONNX files in the user's cache, fetching and converting them on first use."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from platformdirs import user_cache_path

from memsys.core.errors import ModelError, StoreError
from memsys.core.files import replacing
from memsys.models.spec import AdaptedSpec, ModelSpec

Kind = Literal["embedder", "reranker", "adapted"]

EXPORT_FORMAT = 3
NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
_CHECKSUMS = "checksums.json"
# Safetensors only: the older weight format is a pickle.
_MODEL_FILES = ["*.json", "*.txt", "*.model", "model.safetensors", "*_Dense/model.safetensors"]


def disable_telemetry() -> None:
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def cache_folder() -> Path:
    return Path(os.environ.get("MEMSYS_CACHE_DIR") or user_cache_path("memsys"))


def fetch_models(roles: Mapping[str, ModelSpec], *, thorough: bool = False) -> None:
    for role, spec in roles.items():
        kind: Kind = "embedder" if role == "embedder" else "adapted" if isinstance(spec, AdaptedSpec) else "reranker"
        model_folder(spec, kind, thorough=thorough)


def model_folder(spec: ModelSpec, kind: Kind, *, thorough: bool = False) -> Path:
    """A damaged model is made again. Only a thorough check reads the files that have kept their size and time."""
    digest = hashlib.sha256(f"{spec.key} {kind} {EXPORT_FORMAT}".encode()).hexdigest()[:12]
    folder = cache_folder() / "models" / f"{Path(spec.name).name}-{digest}"
    if not _is_sound(folder, thorough):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not _is_sound(folder, thorough):  # another process may have got there first
                if folder.exists():
                    print(f"memsys: {folder} is damaged", file=sys.stderr)
                _convert(spec, kind, folder)
    return folder


def _is_sound(folder: Path, thorough: bool) -> bool:
    try:
        listed = json.loads((folder / _CHECKSUMS).read_bytes())
        changed = [name for name, (_, stamp) in listed.items() if thorough or stamp != _stamp(folder / name)]
        if any(_sha256(folder / name) != listed[name][0] for name in changed):
            return False
    except (OSError, ValueError):
        return False
    if changed and not thorough:
        with suppress(StoreError):  # a copy has new times; one that is read-only is read each time
            _save_checksums(folder, {name: checksum for name, (checksum, _) in listed.items()})
    return True


def _save_checksums(folder: Path, checksums: Mapping[str, str]) -> None:
    with replacing(folder / _CHECKSUMS) as partial:
        partial.write_text(json.dumps({name: [checksums[name], _stamp(folder / name)] for name in checksums}))
        partial.chmod(0o644)


def _stamp(path: Path) -> str:
    return f"{(status := path.stat()).st_size} {status.st_mtime_ns}"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _convert(spec: ModelSpec, kind: Kind, folder: Path) -> None:
    disable_telemetry()
    source = snapshot(spec)
    print(f"memsys: converting {spec.name} to ONNX, once, in {folder.parent}", file=sys.stderr)
    partial = Path(f"{folder}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    command = [sys.executable, "-P", "-m", "memsys.models.export", kind, source, str(partial)]
    if isinstance(spec, AdaptedSpec):
        command.append(str(spec.adapter))
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        shutil.rmtree(partial)
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise ModelError(f"cannot convert {spec.name} to ONNX: {cause}")
    _save_checksums(partial, {path.name: _sha256(path) for path in partial.iterdir()})
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def snapshot(spec: ModelSpec) -> str:
    """The folder of the model as it was published."""
    if Path(spec.name).is_dir():
        return spec.name
    from huggingface_hub import snapshot_download

    size = f" ({spec.download_mb} MB)" if spec.download_mb else ""
    print(f"memsys: downloading {spec.name}{size} from Hugging Face, once", file=sys.stderr)
    try:
        fetch = functools.partial(snapshot_download, spec.name, revision=spec.revision, allow_patterns=_MODEL_FILES)
        folder = Path(fetch())
        # The hub's cache names a large file by its checksum, and never checks it again.
        blobs = [blob for path in folder.rglob("*") if len((blob := path.resolve()).name) == 64]
        return str(folder if all(_sha256(blob) == blob.name for blob in blobs) else fetch(force_download=True))
    except Exception as error:
        raise ModelError(
            f"cannot download {spec.name} at {spec.revision} ({type(error).__name__}). For an offline machine, "
            "run `memsys models fetch` on a connected one and copy the folder that it names."
        ) from error
