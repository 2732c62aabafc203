"""The peer's side of the protocol, and what every adapter needs. Standard library only: it runs in their environments.

An adapter's process starts in an empty scratch folder, which the harness removes at the end of the run.
"""

import hashlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

PROTOCOL = 1
# Under the harness' limit for a call, which would end this process before it has cleaned up.
WAIT_SECONDS = 90
_GRACE_SECONDS = 10

Value = TypeVar("Value")
Ids = str | Sequence[str] | None
"""Those of the memories that a write gave. None, or an empty list, if it was refused."""


class Unsupported(Exception):  # noqa: N818
    """The provider lacks this capability. It is reported, never emulated."""


class Transient(Exception):  # noqa: N818
    """The call had no effect, or is safe to repeat: the harness may try it again."""


class HttpError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body[:300]}")
        self.status, self.body = status, body


@dataclass(frozen=True)
class Scope:
    org: str
    user: str
    project: str | None = None
    session: str | None = None


@dataclass(frozen=True)
class Hit:
    id: str
    text: str
    score: float | None = None
    source_ids: Sequence[str] = ()
    """The ids of the writes that it came from, if its own id is not one of them."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """All else that an agent could be shown with it. It is scanned for leaks."""


@dataclass(frozen=True)
class About:
    """Goes into the run's files, so it never holds a key, a port or a path."""

    versions: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    lacks: Sequence[str] = ()
    """Short names: "correct", "forget", "scopes", "timestamps", "expiry", "cut-off", "conflicts", or your own."""
    calls: Sequence[str] = ()
    """Which of "extract" and "context" it has."""
    params: Sequence[str] = ()
    """The further keywords that its `open` takes."""
    recall_params: Sequence[str] = ()
    """The further keywords that its `recall` takes."""


@dataclass(frozen=True)
class LanguageModel:
    """An OpenAI-compatible endpoint."""

    url: str
    name: str
    key: str = field(repr=False)


class Adapter(ABC):
    """Calls come one at a time: `start`, then `open` ... `close` for each story, then `stop`."""

    def start(self) -> About:
        """Start the servers, if any."""
        return About()

    @abstractmethod
    def open(self, folder: Path) -> None:
        """Begin an empty memory. The folder is empty, and is removed after `close`."""

    @abstractmethod
    def remember(self, text: str, scope: Scope, **options: Any) -> Ids:
        """Options: type, source, speaker, confidence, expires, consent, at."""

    @abstractmethod
    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        """Best first. A `min_score` of 0 turns off every relevance cut-off."""

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> Ids:
        """The id of the new version, which may be the old id."""
        raise Unsupported("correct")

    def forget(self, id: str, scope: Scope) -> None:
        raise Unsupported("forget")

    def extract(self, messages: list[dict[str, Any]], scope: Scope, *, at: datetime, consent: bool) -> Ids:
        """A whole conversation. Its messages have role, content, id and at."""
        raise Unsupported("extract")

    def context(self, query: str, scope: Scope, *, at: datetime) -> str:
        """The text that an agent would be shown."""
        raise Unsupported("context")

    def fill(self, texts: Sequence[str], scope: Scope, *, at: datetime) -> None:
        """For the benchmarks: as `remember` for each text, by the provider's quickest way."""
        for text in texts:
            self.remember(text, scope, at=at)

    def set_reranking(self, scope: Scope, *, on: bool) -> None:
        """For the benchmarks, which time a provider that reranks both with and without."""
        raise Unsupported("reranking")

    def close(self) -> None:  # noqa: B027
        """Remove this story's data, and nothing else."""

    def stop(self) -> None:  # noqa: B027
        """Stop the servers. Also called if `start` failed half way."""


def serve(adapter: Adapter) -> None:
    """Answer the harness until it says stop or goes away."""
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.dup(0), requests), daemon=True).start()
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    while True:
        request = requests.get()
        try:
            reply = _answer(adapter, dict(request))
        except Exception as error:
            kind = {Unsupported: "unsupported", Transient: "transient"}.get(type(error))
            reply = {"error": str(error), "kind": kind} if kind else {"error": f"{type(error).__name__}: {error}"}
        with suppress(BrokenPipeError):
            print(json.dumps(reply, default=str), file=replies, flush=True)
        if request["op"] == "stop":
            return


def _listen(descriptor: int, requests: "queue.SimpleQueue[dict[str, Any]]") -> None:
    for line in os.fdopen(descriptor, "rb"):
        requests.put(json.loads(line))
    requests.put({"op": "stop"})
    time.sleep(3 * _GRACE_SECONDS)
    os._exit(1)  # the harness is gone, and a call still hangs


def _answer(adapter: Adapter, request: dict[str, Any]) -> dict[str, Any]:
    if "scope" in request:
        request["scope"] = Scope(**request["scope"])
    for fields in (request, *request.get("messages", ())):
        fields |= {name: datetime.fromisoformat(fields[name]) for name in ("at", "expires") if fields.get(name)}
    match op := request.pop("op"):
        case "start":
            return {"protocol": PROTOCOL, **asdict(adapter.start())}
        case "open":
            adapter.open(Path(request["folder"]), **request.get("params", {}))
        # Most providers fail on a blank text, which has nothing to keep or to look for.
        case "remember" | "correct" if not request["text"].strip():
            return _outcome(None)
        case "recall" if not request["query"].strip():
            return {"hits": []}
        case "remember":
            return _outcome(adapter.remember(request.pop("text"), request.pop("scope"), **request))
        case "extract":
            return _outcome(adapter.extract(request.pop("messages"), request.pop("scope"), **request))
        case "context":
            return {"text": adapter.context(request.pop("query"), request.pop("scope"), **request)}
        case "recall":
            hits = adapter.recall(request.pop("query"), request.pop("scope"), **request)
            return {"hits": [asdict(hit) | {"score": None if hit.score is None else float(hit.score)} for hit in hits]}
        case "correct":
            return _outcome(adapter.correct(request["id"], request["text"], request["scope"], at=request["at"]))
        case "forget":
            adapter.forget(request["id"], request["scope"])
        case "fill":
            adapter.fill(request["texts"], request["scope"], at=request["at"])
        case "set_reranking":
            adapter.set_reranking(request["scope"], on=request["on"])
        case "time":
            start = time.perf_counter()
            reply = _answer(adapter, request["request"])
            return {"ms": 1000 * (time.perf_counter() - start), "hits": len(reply.get("hits", ()))}
        case "close":
            adapter.close()
        case "stop":
            adapter.stop()
        case _:
            raise Unsupported(op)
    return {}


def _outcome(ids: Ids) -> dict[str, Ids]:
    return {"id": next(iter(ids), None), "ids": ids} if isinstance(ids, list | tuple) else {"id": ids}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to a host that the user never named."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


_DIRECT = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({}))
_PROXIED = urllib.request.build_opener(_NoRedirects)


def http_json(
    method: str, url: str, body: object = None, *, headers: Mapping[str, str] | None = None, timeout: float = 60
) -> Any:
    """The parsed answer, or None if it is empty. Raises `Transient` if the server is away or busy, else `HttpError`."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})}, method=method)
    opener = _DIRECT if urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1") else _PROXIED
    try:
        with opener.open(request, timeout=timeout) as response:
            answer = response.read()
    except urllib.error.HTTPError as error:
        failure = HttpError(error.code, error.read().decode(errors="replace"))
        if error.code in (429, 503) or (error.code in (502, 504) and method == "GET"):
            raise Transient(str(failure)) from None
        raise failure from None
    except urllib.error.URLError as error:  # the request was not delivered
        raise Transient(f"no connection: {error.reason}") from None
    except (OSError, HTTPException) as error:
        if method == "GET":
            raise Transient(f"no answer: {error}") from None
        raise
    return json.loads(answer) if answer.strip() else None


def wait_for(check: Callable[[], Value | None], what: str, timeout: float = 60) -> Value:
    """The first true value of `check`, which may raise `Transient` meanwhile."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        with suppress(Transient):
            if value := check():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.5)


def said(text: str, speaker: str | None) -> str:
    """A turn as every peer and baseline gets it, so that a question which names the speaker can find it."""
    return f"{speaker}: {text}" if speaker else text


def safe_name(*parts: object) -> str:
    """For an id, a tag or a URL, whatever characters the parts hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def service_of(url_variable: str, key_variable: str, hosted: str) -> tuple[str, str]:
    """A service's address and its key, which may be empty. There is no default address."""
    url, key = (os.environ.get(name, "").strip() for name in (url_variable, key_variable))
    if not url.startswith(("http://", "https://")):
        advice = f"set {url_variable} to your own server, or to {hosted} with {key_variable}"
        raise ValueError(f"{advice}: the cases' texts are sent there")
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"{key_variable} holds a character that no key has")
    return url, key


def language_model() -> LanguageModel | None:
    """The user's, if the adapter was started in its language-model mode. It is tried now, so that a mistake shows."""
    if "--llm" not in sys.argv:
        return None
    url, key = service_of("MEMSYS_LLM_URL", "MEMSYS_LLM_API_KEY", "a provider's OpenAI-compatible address")
    if set(url) & set("@?#"):
        raise ValueError("give MEMSYS_LLM_URL with no credentials, query or fragment; set MEMSYS_LLM_API_KEY")
    # Given no key, OpenAI's client would send the one that the user has for OpenAI.
    model = LanguageModel(url.rstrip("/"), os.environ["MEMSYS_LLM_MODEL"].strip(), key or "none")
    body = {"model": model.name, "messages": [{"role": "user", "content": "Answer with one word: OK"}]}
    headers = {"Authorization": f"Bearer {model.key}"}
    try:
        http_json("POST", f"{model.url}/chat/completions", body, headers=headers, timeout=WAIT_SECONDS)["choices"]
    except (HttpError, Transient, OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        advice = "check MEMSYS_LLM_URL, MEMSYS_LLM_MODEL and MEMSYS_LLM_API_KEY"
        raise ValueError(f"the language model gave no chat completion ({error}); {advice}") from None
    return model


def unset_variables(*prefixes: str) -> None:
    """So that the user's own settings cannot send a provider to another database, model or account."""
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        del os.environ[name]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def embed(texts: Sequence[str]) -> list[list[float]]:
    """Vectors from the harness' model endpoint."""
    vectors: list[list[float]] = http_json("POST", f"{os.environ['MEMSYS_MODELS_URL']}/embed", {"inputs": list(texts)})
    return vectors


class ChildServer:
    """A program that ends with this process, however that ends. Its output goes to our standard error."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None):
        """`env` is added to this process' environment."""
        self._name = Path(command[0]).name
        self._guardian = subprocess.Popen(
            [sys.executable, __file__, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=2,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            start_new_session=True,
        )

    def wait_until(self, is_ready: Callable[[], object], timeout: float = 300) -> None:
        def check() -> object:
            if (status := self._guardian.poll()) is not None:
                raise RuntimeError(f"{self._name} ended with status {status} before it was ready")
            return is_ready()

        wait_for(check, f"{self._name} to start", timeout)

    def stop(self) -> None:
        self._guardian.communicate()


def _guard(command: Sequence[str]) -> int:
    """Run a program until it ends or our input closes, which the kernel sees to even if the adapter is killed."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)

    def watch() -> None:
        os.read(0, 1)
        send(signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        send(signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    status = child.wait()
    send(signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1:]))
