"""A fitted model's file: plain arrays and a JSON description in one `.npz`, with no pickle."""

import json
import logging
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from memsys.core.errors import ModelError
from memsys.core.records import Vectors

FITTED_FORMAT = 1
SHIPPED = Path(__file__).with_name("shipped")


def save(path: Path, about: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    contents: dict[str, Any] = {"about": json.dumps({"format": FITTED_FORMAT, **about}), **arrays}
    np.savez_compressed(path, **contents)


def copy(source: str | None, folder: Path) -> None:
    """Give a folder a config's fitted files, so that it can take the other's place."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in Path(source).glob("*.npz") if source else ():
        if path.parent.resolve() != folder.resolve():
            shutil.copy(path, folder)


def find(folder: str | None, name: str) -> Path:
    """From the config's own folder if that has the file, else the shipped one."""
    if folder and not Path(folder).is_dir():
        raise ModelError(f"fitted: {folder} is not a folder")
    if folder:
        _warn_of_unused(folder)
    path = Path(folder or SHIPPED, f"{name}.npz")
    return path if path.exists() else SHIPPED / path.name


@cache
def _warn_of_unused(folder: str) -> None:
    if unused := [path.name for path in Path(folder).glob("*.npz") if not (SHIPPED / path.name).exists()]:
        logging.getLogger("memsys").warning("%s: no part of the engine reads %s", folder, ", ".join(sorted(unused)))


def read(folder: str | None, name: str) -> tuple[dict[str, Any], dict[str, Vectors]]:
    path = find(folder, name)
    try:
        with np.load(path, allow_pickle=False) as file:
            about = json.loads(str(file["about"]))
            arrays = {key: file[key].astype(np.float32) for key in file if key != "about"}
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise ModelError(f"cannot read {path} ({type(error).__name__})") from error
    if about["format"] != FITTED_FORMAT:
        raise ModelError(f"{path} has format {about['format']}; this memsys reads format {FITTED_FORMAT}")
    return about, arrays
