"""The peers that ship with memsys, and the environment that each one runs in."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from memsys.core.errors import InvalidInputError
from memsys.harness.systems.peers.process import Launch, PeerError
from memsys.models.download import NO_TELEMETRY, cache_folder

ADAPTERS = Path(__file__).with_name("adapters")
_RECEIPT, _RECEIPT_FORMAT = "installed.json", 1
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_SHORTEST_SECRET, _SHORTEST_GIVEN = 6, 4
_LLM_NEEDS = ("MEMSYS_LLM_URL", "MEMSYS_LLM_MODEL")

_given_secrets: set[str] = set()


class Peer(BaseModel):
    name: str
    summary: str
    requirements: list[str] = []
    hosted: bool = False
    needs: list[str] = []
    """Environment variables, which are in capitals, and programs."""
    models: bool = False
    llm_mode_of: str | None = None
    """It is that peer, in the same environment, with its language-model features on."""

    @property
    def is_self_contained(self) -> bool:
        """It needs no account and no service of the user's."""
        return not self.hosted and not any(need.isupper() for need in self.needs)

    @property
    def folder(self) -> Path:
        return cache_folder().resolve() / "peers" / (self.llm_mode_of or self.name)

    @property
    def python(self) -> Path | None:
        """That of its own environment, or ours if that happens to hold the very versions, as after `memsys[NAME]`."""
        receipt, python = self.folder / _RECEIPT, self.folder / "bin" / "python"
        if python.exists() and receipt.exists() and receipt.read_text("utf-8") == self._receipt:
            return python
        return Path(sys.executable) if all(map(_is_met_here, self.requirements)) else None

    @property
    def missing(self) -> list[str]:
        """What the user has yet to do."""
        steps = [] if self.python else [f"run `memsys systems install {self.name}`"]
        for need in self.needs:
            if need.isupper() and not os.environ.get(need):
                steps.append(f"set ${need}")
            elif not need.isupper() and not shutil.which(need, path=self._path):
                steps.append(f"install {need}")
        return steps

    def install(self) -> None:
        """The receipt is written last, so an interrupted install counts as none, and the next one carries on."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.folder}.lock"):
            if self.python:
                return
            (self.folder / _RECEIPT).unlink(missing_ok=True)
            python = self.folder / "bin" / "python"
            if not (python.exists() and python.with_name("pip").exists()):
                self._run([sys.executable, "-m", "venv", "--clear", str(self.folder)])
            # Compiling every module would take longer than the install, and few of them are ever imported.
            pip = [str(python), "-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]
            self._run([*pip, *self.requirements])
            (self.folder / _RECEIPT).write_text(self._receipt, "utf-8")

    def launch(self) -> Launch:
        if missing := self.missing:
            raise InvalidInputError(f"{self.name} is not ready: {'; '.join(missing)}")
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        inherited.pop("PYTHONSAFEPATH", None)  # an adapter imports its sibling
        ours = {**NO_TELEMETRY, "DO_NOT_TRACK": "1", "PATH": self._path, "PYTHONUTF8": "1"}
        adapter = ADAPTERS / f"{self.llm_mode_of or self.name}_adapter.py"
        command = [str(self.python), str(adapter), *(["--llm"] if self.llm_mode_of else [])]
        return Launch(command, _direct_to_loopback(inherited | ours), is_adapter=True)

    @property
    def _path(self) -> str:
        return os.pathsep.join([str(self.folder / "bin"), os.environ.get("PATH", os.defpath)])

    @property
    def _receipt(self) -> str:
        return json.dumps({"format": _RECEIPT_FORMAT, "requirements": self.requirements})

    def _run(self, command: list[str]) -> None:
        if status := subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
            raise PeerError(f"cannot install {self.name}: `{shlex.join(command)}` ended with status {status}")


def peers() -> dict[str, Peer]:
    found: dict[str, Peer] = {}
    for file in sorted(ADAPTERS.glob("*.toml"), key=lambda file: file.stem):
        values = tomllib.loads(file.read_text("utf-8"))
        if plain := values.get("llm_mode_of"):
            values = dict(found[plain]) | values | {"needs": [*found[plain].needs, *_LLM_NEEDS]}
        found[file.stem] = Peer.model_validate(values | {"name": file.stem})
    return found


def launch_of(command: str) -> Launch:
    """For `exec:COMMAND`. It is split as a shell would split it, but no shell runs it."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InvalidInputError(f"cannot read the command after exec: ({error})") from None
    if not words:
        raise InvalidInputError('exec: needs a command, as in --system "exec:node memory.js"')
    return Launch(words, _direct_to_loopback(dict(os.environ)))


def keep_secret(values: Iterable[str]) -> None:
    """`without_secrets` then cuts these out too, also as an error would quote them."""
    for value in values:
        if len(value) >= _SHORTEST_GIVEN:
            _given_secrets.update((value, repr(value)[1:-1], json.dumps(value)[1:-1]))


def without_secrets(text: str) -> str:
    for secret in _secrets():
        text = text.replace(secret, "[secret]")
    return text


def _is_met_here(requirement: str) -> bool:
    name, _, pinned = requirement.partition("==")
    try:
        return "[" not in name and version(name) == pinned
    except PackageNotFoundError:
        return False


def _direct_to_loopback(environment: dict[str, str]) -> dict[str, str]:
    """A proxy would get the texts that are meant for the model endpoint."""
    listed = environment.get("no_proxy") or environment.get("NO_PROXY")
    hosts = listed if listed == "*" else ",".join(filter(None, (listed, "127.0.0.1", "localhost")))
    return environment | {"no_proxy": hosts, "NO_PROXY": hosts}


def _secrets() -> list[str]:
    values = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    return sorted({value for value in values if len(value) >= _SHORTEST_SECRET} | _given_secrets, key=len, reverse=True)
