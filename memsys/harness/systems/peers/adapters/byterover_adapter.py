"""ByteRover, through its `brv` command, with a daemon of its own and the language model that the user names.

Checked against byterover-cli 3.14.0. Writing needs a model that can call tools; searching needs none.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from adapter import About, Adapter, ChildServer, Hit, Scope, Transient, free_port, said, serve, wait_for

_INDEX_CACHE_SECONDS = 5
# The most that brv allows: the harness sets the limit.
_CURATE_SECONDS = 3600
_MOST_HITS = 50
_TREE = Path(".brv/context-tree")
_VENDOR_ADDRESSES = (
    "BRV_IAM_BASE_URL",
    "BRV_COGIT_BASE_URL",
    "BRV_GIT_REMOTE_BASE_URL",
    "BRV_LLM_BASE_URL",
    "BRV_WEB_APP_URL",
    "BRV_BILLING_BASE_URL",
)
# ByteRover runs code that its model writes, so the user's other variables, and keys, stay out of reach.
_INHERITED = ("PATH", "LANG", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS")


class _Nowhere(BaseHTTPRequestHandler):
    """Takes the vendor's place. The daemon looks for its login service at start, and ends if nobody answers."""

    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, *_: Any) -> None:
        pass


def _stop_daemon(home: Path) -> None:
    """By its id: `brv restart` would also end the user's own daemons."""
    record = home / "data" / "daemon.json"
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(json.loads(record.read_bytes())["pid"], signal.SIGTERM)
        wait_for(lambda: not record.exists(), "ByteRover's daemon to stop", 30)


def _outlive_adapter(home: Path) -> None:
    """The daemon detaches itself. This child is told when the adapter ends, even if that is killed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    (home / "watched").touch()
    signal.sigwait([signal.SIGTERM])
    _stop_daemon(home)


class ByteRover(Adapter):
    def __init__(self) -> None:
        self._running = ExitStack()

    def start(self) -> About:
        url, model = (os.environ.get(name, "").strip() for name in ("BYTEROVER_LLM_URL", "BYTEROVER_LLM_MODEL"))
        if not (url.startswith(("http://", "https://")) and model):
            raise ValueError(
                "set BYTEROVER_LLM_URL to an OpenAI-compatible address, such as http://localhost:11434/v1, and"
                " BYTEROVER_LLM_MODEL to a model there that can call tools: ByteRover cannot write without one"
            )
        if not shutil.which("brv"):
            raise FileNotFoundError("brv is not on the PATH: run npm install --global byterover-cli@3.14.0")
        self._home = Path("byterover").resolve()
        self._home.mkdir(mode=0o700)
        nowhere = self._running.enter_context(HTTPServer(("127.0.0.1", 0), _Nowhere))
        threading.Thread(target=nowhere.serve_forever, args=(0.05,), daemon=True).start()
        self._running.callback(nowhere.shutdown)
        watcher = ChildServer([sys.executable, __file__, self._home])
        self._running.callback(watcher.stop)
        watcher.wait_until((self._home / "watched").exists)
        self._running.callback(self.close)
        self._env = {
            **{name: value for name, value in os.environ.items() if name.upper() in _INHERITED},
            **dict.fromkeys(_VENDOR_ADDRESSES, f"http://127.0.0.1:{nowhere.server_port}"),
            "HOME": str(self._home),
            "BRV_DATA_DIR": str(self._home / "data"),
            "BRV_WEBUI_PORT": str(free_port()),
            "BRV_DISABLE_AUTOUPDATE": "1",
            "NO_UPDATE_NOTIFIER": "1",
            "npm_config_update_notifier": "false",
        }
        version = self._run(self._home, "--version").split()[0].rpartition("/")[2]
        connect = ["providers", "connect", "openai-compatible", f"--base-url={url}", f"--model={model}"]
        if key := os.environ.get("BYTEROVER_LLM_KEY", "").strip():
            connect.append(f"--api-key={key}")
        self._ask(self._home, *connect)
        return About(
            versions={"byterover-cli": version},
            settings={"language model": model, "write": "curate", "recall": "search", "most_hits": _MOST_HITS},
            lacks=("correct", "forget", "timestamps", "expiry", "conflicts", "recall without a cut-off"),
        )

    def open(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._projects: dict[tuple[str, str, str | None], Path] = {}
        self._writers: dict[Path, list[str]] = defaultdict(list)
        """The writes that made or changed each file."""
        self._searched: dict[Path, float] = {}
        self._written = 0.0

    def remember(self, text: str, scope: Scope, **options: Any) -> str | None:
        project = self._project(scope.org, scope.user, scope.project)
        done = self._ask(project, "curate", f"--timeout={_CURATE_SECONDS}", text=said(text, options.get("speaker")))
        self._written = time.monotonic()
        changed = {project / _TREE / name for names in done.get("changes", {}).values() for name in names}
        for file in changed:
            self._writers[file].append(done["taskId"])
        return done["taskId"] if changed else None

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        owner = scope.org, scope.user
        project = self._projects.get((*owner, scope.project)) or self._projects.get((*owner, None))
        if project is None:
            return []
        if (searched := self._searched.get(project)) and searched < self._written:
            # Until then, a search would reuse the index from before the write.
            time.sleep(max(0, searched + _INDEX_CACHE_SECONDS - time.monotonic()))
        try:
            found = self._ask(project, "search", f"--limit={min(k, _MOST_HITS)}", text=query)
        except RuntimeError as error:
            raise Transient(str(error)) from None
        self._searched[project] = time.monotonic()
        return [self._hit(project, result) for result in found["results"]]

    def close(self) -> None:
        """An idle daemon would go on to consolidate this story's files. The next command starts a new one."""
        _stop_daemon(self._home)

    def stop(self) -> None:
        self._running.close()

    def _project(self, org: str, user: str, name: str | None) -> Path:
        """A folder for each scope, side by side. A project reads its user's folder as a knowledge source."""
        if (org, user, name) not in self._projects:
            shared = self._project(org, user, None) if name is not None else None
            project = self._folder / f"scope{len(self._projects)}"
            project.mkdir(exist_ok=True)
            self._run(project, "vc", "init")
            self._run(project, "review", "--disable")
            if shared:
                self._run(project, "source", "add", str(shared))
            self._projects[org, user, name] = project
        return self._projects[org, user, name]

    def _hit(self, project: Path, result: dict[str, Any]) -> Hit:
        file = Path(result.get("originContextTreeRoot") or project / _TREE) / result["path"]
        return Hit(result["path"], result["excerpt"], result["score"], tuple(self._writers.get(file, ())))

    def _ask(self, project: Path, *command: str, text: str | None = None) -> dict[str, Any]:
        """The last of a command's JSON lines. A failure often leaves the exit status at 0."""
        output = self._run(project, *command, "--format=json", *(() if text is None else ("--", text)))
        lines = [line for line in output.split("\n") if line.startswith("{")]
        answer: dict[str, Any] = json.loads(lines[-1]) if lines else {"success": False, "data": {}}
        data: dict[str, Any] = answer["data"]
        if not answer["success"]:
            raise RuntimeError(f"brv {command[0]}: {data.get('error') or data.get('message') or 'no answer'}")
        return data

    def _run(self, project: Path, *command: str) -> str:
        done = subprocess.run(["brv", *command], cwd=project, env=self._env, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise RuntimeError(f"brv {command[0]}: {(done.stderr or done.stdout).strip()}")
        return done.stdout


if __name__ == "__main__":
    if sys.argv[1:]:
        _outlive_adapter(Path(sys.argv[1]))
    else:
        serve(ByteRover())
