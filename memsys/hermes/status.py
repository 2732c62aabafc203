"""Whether the provider works, and what has failed lately."""

import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

from memsys.core.clock import now
from memsys.core.errors import InvalidInputError, MemsysError, StoreError
from memsys.core.locations import is_url
from memsys.engine import Config, Memory
from memsys.hermes.config import HermesConfig
from memsys.hermes.files.format import TARGETS, MemoryFile
from memsys.hermes.install import NAME, plugin_files, plugin_folder
from memsys.hermes.plugin.failures import failures_since
from memsys.hermes.plugin.settings import data_folder
from memsys.hermes.sharing import exposure
from memsys.hermes.workspace import read_settings

_RECENT = timedelta(days=1)
_PROBE_SECONDS = 120


@dataclass
class ProviderStatus:
    home: Path
    store: str = ""
    config: str = ""
    owners: list[dict[str, object]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    failures: list[dict[str, object]] = field(default_factory=list)
    """Those of the last day, counted by step and cause."""

    @property
    def is_healthy(self) -> bool:
        return not self.problems and not self.failures


def status(home: Path) -> ProviderStatus:
    found = ProviderStatus(home)
    checks: list[Callable[[], object]] = [partial(_check_plugin, home)]
    if plugin_folder(home).exists() or data_folder(home).exists():
        checks += [partial(_check_sharing, home), partial(_check_worker, home), partial(_read_store, found)]
        checks += [MemoryFile(home, target).read for target in TARGETS]
    for check in checks:
        try:
            check()
        except (MemsysError, OSError) as error:
            if str(error) not in found.problems:
                found.problems.append(str(error))
    failures = failures_since(home, now() - _RECENT)
    counts = Counter((one.step, one.cause) for one in failures)
    latest = {(one.step, one.cause): one.at.isoformat(timespec="seconds") for one in failures}
    found.failures = [{"last": at, "times": counts[key], "step": key[0], "cause": key[1]} for key, at in latest.items()]
    return found


def _check_plugin(home: Path) -> None:
    folder = plugin_folder(home)
    if not folder.exists():
        raise InvalidInputError("the plug-in is not installed; run `memsys hermes install`")
    if (provider := HermesConfig(home).provider) != NAME:
        raise InvalidInputError(f"Hermes' memory.provider is {provider!r}; run `memsys hermes install`")
    if any(not (folder / name).exists() or (folder / name).read_bytes() != own for name, own in plugin_files().items()):
        raise InvalidInputError("the plug-in is damaged or of another version; run `memsys hermes install`")


def _check_sharing(home: Path) -> None:
    if exposed := exposure(home):
        raise InvalidInputError(f"one person's details reach another through {exposed}; run `memsys hermes install`")


def _check_worker(home: Path) -> None:
    settings = read_settings(home)
    command, environment = settings.command("-c", "import memsys.hermes.worker.service"), settings.worker_environment()
    try:
        probe = subprocess.run(command, input=b"", capture_output=True, env=environment, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = type(error).__name__
    else:
        if not probe.returncode:
            return
        cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"code {probe.returncode}"
    raise InvalidInputError(f"{settings.python} cannot run the worker ({cause}); run `memsys hermes install`")


def _read_store(found: ProviderStatus) -> None:
    settings = read_settings(found.home)
    found.config, location = settings.config, settings.location(found.home)
    config = Config.load(settings.config)
    if not is_url(location) and not Path(location).exists():
        raise StoreError(f"there is no store at {location}")
    with Memory.open(location, config) as memory:
        store = memory.store
        found.store = store.name
        for org, user in sorted(store.owners()):
            count = sum(row["standing"] == "active" for row in store.outlines.newest_first((org, user), now()))
            found.owners.append({"org": org, "user": user, "memories": count})
