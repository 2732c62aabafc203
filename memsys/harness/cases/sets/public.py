"""Find public data in `$MEMSYS_DATA_DIR`, or download it by pinned commit into the user's cache."""

import hashlib
import io
import json
import os
import sys
import tarfile
import tempfile
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError
from memsys.models.download import cache_folder


@dataclass(frozen=True)
class PublicData:
    """A file or folder under `data/` in a GitHub repository."""

    path: str
    """Its place under the data folder, such as `locomo/locomo10.json`."""
    repository: str
    commit: str
    sha256: str
    licence: str

    def locate(self) -> Path:
        given = os.environ.get("MEMSYS_DATA_DIR")
        found = Path(given, self.path) if given else None
        if found is None or not found.exists():
            found = cache_folder() / "data" / self.path
            if not found.exists():
                self._download(found)
        self._verify(found)
        return found

    def read_json(self) -> Any:
        return json.loads(self.locate().read_bytes())

    def _download(self, target: Path) -> None:
        is_file = bool(target.suffix)
        url = (
            f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/data/{target.name}"
            if is_file
            else f"https://codeload.github.com/{self.repository}/tar.gz/{self.commit}"
        )
        print(f"memsys: downloading {url} ({self.licence})", file=sys.stderr)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                body = response.read()
        except (OSError, HTTPException) as error:
            raise InvalidInputError(
                f"cannot download {url}: {error}. Put it at $MEMSYS_DATA_DIR/{self.path} instead."
            ) from error
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            fresh = Path(scratch, target.name)
            if is_file:
                fresh.write_bytes(body)
            else:
                # A damaged archive fails the checksum below.
                with suppress(tarfile.TarError, EOFError), tarfile.open(fileobj=io.BytesIO(body)) as archive:
                    wanted = [member for member in archive if f"/data/{target.name}/" in member.name]
                    archive.extractall(scratch, wanted, filter="data")
                fresh = next(Path(scratch).glob(f"*/data/{target.name}"), fresh)
            self._verify(fresh)
            fresh.rename(target)

    def _verify(self, found: Path) -> None:
        if _checksum(found) != self.sha256:
            raise InvalidInputError(f"{found} is not the data of {self.repository} at {self.commit}: wrong checksum")


def _checksum(path: Path) -> str:
    """For a folder, the hash of the listing that `sha256sum` gives for its sorted files."""
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    files = sorted((file.relative_to(path.parent).as_posix(), file) for file in path.rglob("*") if file.is_file())
    return hashlib.sha256("".join(f"{_checksum(file)}  {name}\n" for name, file in files).encode()).hexdigest()
