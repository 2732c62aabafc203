"""Find a model's ONNX files in the user's cache, fetching and converting them on first use."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from filelock import FileLock
from platformdirs import user_cache_path

from memsys.engine.config import ModelSpec
from memsys.engine.errors import ModelError

Kind = Literal["embedder", "classifier"]

EXPORT_FORMAT = 2
NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
# Safetensors only: the older weight format is a pickle.
_MODEL_FILES = ["*.json", "*.txt", "*.model", "model.safetensors", "*_Dense/model.safetensors"]


def disable_telemetry() -> None:
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def cache_folder() -> Path:
    return Path(os.environ.get("MEMSYS_CACHE_DIR") or user_cache_path("memsys"))


def fetch_models(roles: Mapping[str, ModelSpec]) -> None:
    for role, spec in roles.items():
        model_folder(spec, "embedder" if role.endswith("embedder") else "classifier")


def model_folder(spec: ModelSpec, kind: Kind) -> Path:
    digest = hashlib.sha256(f"{spec.key} {kind} {EXPORT_FORMAT}".encode()).hexdigest()[:12]
    folder = cache_folder() / "models" / f"{Path(spec.name).name}-{digest}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _convert(spec, kind, folder)
    return folder


def _convert(spec: ModelSpec, kind: Kind, folder: Path) -> None:
    disable_telemetry()
    snapshot = spec.name if Path(spec.name).is_dir() else _download(spec)
    print(f"memsys: converting {spec.name} to ONNX, once, in {folder.parent}", file=sys.stderr)
    partial = Path(f"{folder}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    command = [sys.executable, "-P", "-m", "memsys.engine.text.export", kind, snapshot, str(partial)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        shutil.rmtree(partial)
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise ModelError(f"cannot convert {spec.name} to ONNX: {cause}")
    partial.rename(folder)


def _download(spec: ModelSpec) -> str:
    from huggingface_hub import snapshot_download

    size = f" ({spec.download_mb} MB)" if spec.download_mb else ""
    print(f"memsys: downloading {spec.name}{size} from Hugging Face, once", file=sys.stderr)
    try:
        return str(snapshot_download(spec.name, revision=spec.revision, allow_patterns=_MODEL_FILES))
    except Exception as error:
        raise ModelError(
            f"cannot download {spec.name} at {spec.revision} ({type(error).__name__}). For an offline machine, "
            "run `memsys models fetch` on a connected one and copy the folder that it names."
        ) from error
