"""Find public data in `$MEMSYS_DATA_DIR`, or download it by pinned commit into the user's cache."""

import gzip
import hashlib
import io
import json
import os
import re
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
from memsys.core.files import replacing
from memsys.models.download import cache_folder


@dataclass(frozen=True)
class PublicData:
    """A file or folder of a GitHub repository."""

    path: str
    """Its place under the data folder, such as `locomo/locomo10.json`."""
    repository: str
    commit: str
    sha256: str
    licence: str
    folder: str = "data"
    """Where it lies in the repository."""

    def locate(self) -> Path:
        found = _given(self.path) or cache_folder() / "data" / self.path
        if not found.exists():
            self._download(found)
        self._verify(found)
        return found

    def read_json(self) -> Any:
        return json.loads(self.locate().read_bytes())

    def _download(self, target: Path) -> None:
        is_file = bool(target.suffix)
        url = (
            f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.folder}/{target.name}"
            if is_file
            else f"https://codeload.github.com/{self.repository}/tar.gz/{self.commit}"
        )
        body = _fetch(url, self)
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


@dataclass(frozen=True)
class PublicFiles:
    """The text files of a GitHub repository that match a pattern, packed one `{path, text}` to a line."""

    path: str
    repository: str
    commit: str
    sha256: str
    """Of the sorted paths and texts as JSON, whatever the packing."""
    licence: str
    pattern: str

    def files(self) -> dict[str, str]:
        found = _given(self.path) or cache_folder() / "data" / self.path
        if found.exists():
            with gzip.open(found) as lines:
                return self._verified({row["path"]: row["text"] for row in map(json.loads, lines)}, found)
        url = f"https://codeload.github.com/{self.repository}/tar.gz/{self.commit}"
        files = {}
        with suppress(tarfile.TarError, EOFError), tarfile.open(fileobj=io.BytesIO(_fetch(url, self))) as archive:
            for member in archive:
                if re.fullmatch(self.pattern, path := member.name.partition("/")[2]) and member.isfile():
                    files[path] = (archive.extractfile(member) or io.BytesIO()).read().decode()
        rows = (json.dumps({"path": path, "text": text}) + "\n" for path, text in self._verified(files, url).items())
        with replacing(found) as partial:
            partial.write_bytes(gzip.compress("".join(rows).encode()))
        return self.files()

    def _verified(self, files: dict[str, str], origin: object) -> dict[str, str]:
        ordered = dict(sorted(files.items()))
        if hashlib.sha256(json.dumps(ordered).encode()).hexdigest() != self.sha256:
            raise InvalidInputError(f"{origin} is not the data of {self.repository} at {self.commit}: wrong checksum")
        return ordered


def _given(path: str) -> Path | None:
    folder = os.environ.get("MEMSYS_DATA_DIR")
    return Path(folder, path) if folder and Path(folder, path).exists() else None


def _fetch(url: str, data: PublicData | PublicFiles) -> bytes:
    print(f"memsys: downloading {url} ({data.licence})", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return bytes(response.read())
    except (OSError, HTTPException) as error:
        raise InvalidInputError(
            f"cannot download {url}: {error}. Put it at $MEMSYS_DATA_DIR/{data.path} instead."
        ) from error
