"""An OpenAI-compatible endpoint as the reader. Errors never quote the server, which may echo a key or a prompt."""

import json
import os
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit

from memsys.engine.errors import InvalidInputError, ModelError
from memsys.engine.text.tokens import count_tokens
from memsys.harness.answers.prompts import Prompt, Reply

KEY_VARIABLE = "MEMSYS_LLM_API_KEY"

_PAUSES = (1, 2, 4, 8)
_LONGEST_PAUSE = 60
_MAX_REPLY_BYTES = 1_000_000
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504, 529)
# These are about one prompt, and would stop every later attempt at the same place.
_REFUSALS = ("content_filter", "context_length_exceeded")
_HINTS = dict.fromkeys((401, 403), f"check {KEY_VARIABLE}")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Prompts go only to the address that the user named."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class EndpointReader:
    def __init__(self, base_url: str, model: str, max_tokens: int, timeout: float) -> None:
        self._url = _chat_url(base_url)
        self.name, self.identity = model, f"{model} {self._url} {max_tokens}"
        self._max_tokens, self._timeout = max_tokens, timeout
        self._headers = {"Content-Type": "application/json", "User-Agent": "memsys"}
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InvalidInputError(f"{KEY_VARIABLE} holds characters that a key cannot")
            self._headers["Authorization"] = f"Bearer {key}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def answer(self, prompts: Sequence[Prompt]) -> Iterator[Reply]:
        """The prompts of a batch are sent at the same time."""
        with ThreadPoolExecutor(len(prompts)) as pool:
            yield from pool.map(self._ask, prompts)

    def _ask(self, prompt: Prompt) -> Reply:
        messages = [{"role": "user", "content": prompt.text}]
        body = {"model": self.name, "temperature": 0, "max_tokens": self._max_tokens, "messages": messages}
        request = urllib.request.Request(self._url, json.dumps(body).encode(), self._headers)
        for pause in (*_PAUSES, None):
            start, asked_pause = time.perf_counter(), 0
            try:
                with self._opener.open(request, timeout=self._timeout) as response:
                    return _reply(response.read(_MAX_REPLY_BYTES), prompt, _ms_since(start))
            except HTTPError as error:
                with error:
                    if _is_refusal(error):
                        return Reply("", 0, 0, _ms_since(start))
                cause = f"HTTP {error.code}"
                if error.code not in _TRANSIENT_STATUSES:
                    hint = _HINTS.get(error.code, "check --endpoint, which usually ends in /v1, and --reader")
                    raise ModelError(f"the endpoint answered {cause}; {hint}") from None
                with suppress(ValueError):
                    asked_pause = int(error.headers.get("Retry-After", ""))
            except (OSError, HTTPException) as error:
                reason = getattr(error, "reason", None)
                cause = type(reason if isinstance(reason, Exception) else error).__name__
            if pause is not None:
                time.sleep(min(max(pause, asked_pause), _LONGEST_PAUSE))
        raise ModelError(f"the endpoint failed {len(_PAUSES) + 1} times ({cause}); the same command will resume")


def _chat_url(base_url: str) -> str:
    with suppress(ValueError):
        url = urlsplit(base_url)
        is_plain = base_url.isascii() and base_url.isprintable() and " " not in base_url and "@" not in url.netloc
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_plain:
            return url._replace(
                path=f"{url.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
            ).geturl()
    raise InvalidInputError(f"--endpoint must be like http://localhost:8000/v1, with any key in {KEY_VARIABLE}")


def _reply(body: bytes, prompt: Prompt, ms: float) -> Reply:
    try:
        completion = json.loads(body)
        text = (completion["choices"][0]["message"].get("content") or "").strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError("the endpoint's reply is not a chat completion of at most 1 MB; check --endpoint") from None
    match completion.get("usage"):
        case {"prompt_tokens": int(read), "completion_tokens": int(written)}:
            return Reply(text, read, written, ms)
    return Reply(text, count_tokens(prompt.text), count_tokens(text), ms, ("estimated",))


def _is_refusal(error: HTTPError) -> bool:
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        return json.loads(error.read(_MAX_REPLY_BYTES))["error"]["code"] in _REFUSALS
    return False


def _ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
