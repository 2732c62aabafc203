"""Put the plug-in into a Hermes home, and take it out again."""

import os
import shutil
import sys
from pathlib import Path

from memsys.core.errors import InvalidInputError, MemsysError, StoreError
from memsys.core.files import replacing
from memsys.core.locations import is_url
from memsys.engine import Config, Memory
from memsys.hermes import sharing
from memsys.hermes.config import HermesConfig
from memsys.hermes.plugin.failures import clear_failures
from memsys.hermes.plugin.settings import Settings, data_folder, settings_file
from memsys.hermes.workspace import catch_up, read_settings
from memsys.models.download import cache_folder, fetch_models

NAME = "memsys"


def plugin_folder(home: Path) -> Path:
    return home / "plugins" / NAME


def plugin_files() -> dict[str, bytes]:
    source = Path(__file__).with_name("plugin")
    return {path.name: path.read_bytes() for path in source.iterdir() if path.suffix in (".py", ".yaml")}


def install(home: Path, config: str | None = None, store: str | None = None) -> str:
    """What is not given stays as it was. Hermes is switched over last. Returns what was turned off, if anything."""
    hermes, earlier = HermesConfig(home), read_settings(home)
    if store is not None and not store.strip():
        raise InvalidInputError("the store must be the path of a file or a postgresql:// URL")
    settings = Settings(
        python=sys.executable,
        environment=_environment(),
        config=earlier.config if not config else config if config in Config.presets else _absolute(config),
        store=earlier.store if store is None else store if is_url(store) else _absolute(store),
        earlier_provider=earlier.earlier_provider if hermes.provider == NAME else hermes.provider,
    )
    loaded = Config.load(settings.config)
    fetch_models(loaded.models_needed())
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    data_folder(home).mkdir(mode=0o700, exist_ok=True)
    with Memory.open(settings.location(home), loaded), replacing(settings_file(home)) as partial:
        partial.write_text(settings.to_json(), "utf-8")
    files = plugin_files()
    for name, content in files.items():
        with replacing(plugin_folder(home) / name) as partial:
            partial.write_bytes(content)
    # Hermes runs every module in the folder, an earlier version's too.
    for path in plugin_folder(home).glob("*.py"):
        if path.name not in files:
            path.unlink()
    catch_up(home)
    if hermes.get(sharing.ALLOWED) is True:
        sharing.restore(home)
    closed = sharing.close(home)
    HermesConfig(home).select(NAME)
    clear_failures(home)
    return closed


def uninstall(home: Path) -> str:
    """Returns the provider that Hermes now uses, if any. The memories and settings stay."""
    hermes = HermesConfig(home)
    provider = read_settings(home).earlier_provider if hermes.provider == NAME else hermes.provider
    sharing.restore(home)
    HermesConfig(home).select(provider)
    if plugin_folder(home).exists():
        shutil.rmtree(plugin_folder(home))
        try:
            catch_up(home)
        except MemsysError as error:
            raise StoreError(f"uninstalled, but the files may hold what was forgotten lately: {error}") from None
    return provider


def _environment() -> dict[str, str]:
    """A gateway that runs as a service has none of this shell's variables."""
    environment = {"MEMSYS_CACHE_DIR": _absolute(cache_folder())}
    if path := os.environ.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(_absolute, path.split(os.pathsep)))
    return environment


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())
