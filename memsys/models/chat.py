"""The one client of OpenAI-compatible chat endpoints. Errors never quote the server, which may echo a key or a text."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from memsys.core.errors import InvalidInputError, ModelError

if TYPE_CHECKING:
    import httpx2

# These are about one prompt, and say nothing of the endpoint.
_REFUSALS = ("content_filter", "context_length_exceeded")


class Completion(NamedTuple):
    text: str
    """Without the model's reasoning. Empty if the prompt was refused."""
    is_truncated: bool = False
    tokens: tuple[int, int] | None = None
    """Read and written, if the endpoint says."""


class ChatModel:
    def __init__(self, base_url: str, model: str, key_variable: str, timeout: float, retries: int) -> None:
        self.url, self.model = _chat_url(base_url, key_variable), model
        self._key_variable, self._timeout, self._retries = key_variable, timeout, retries
        self._unsupported: set[str] = set()

    def complete(self, messages: Sequence[Mapping[str, str]], **options: object) -> Completion:
        """At temperature 0. An option that the model refuses by name is left out from then on."""
        import openai

        options, unsupported = {"temperature": 0, **options}, set(self._unsupported)
        while True:
            sent = {name: value for name, value in options.items() if name not in unsupported}
            if "max_tokens" in options.keys() & unsupported:
                sent["max_completion_tokens"] = options["max_tokens"]
            try:
                completion = self._post({"model": self.model, "messages": messages, **sent})
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if error.code in _REFUSALS:
                    return Completion("", tokens=(0, 0))
                if named := {name for name in options.keys() - unsupported if name in str(error.body)}:
                    unsupported |= named
                    continue
                failure = self._explained(error.status_code)
            except openai.APIStatusError as error:
                failure = self._explained(error.status_code)
            except openai.APIError as error:
                failure = f"the endpoint gave no answer ({type(error.__cause__ or error).__name__})"
            else:
                self._unsupported |= unsupported
                return completion
            raise ModelError(failure)

    def _post(self, body: Mapping[str, object]) -> Completion:
        import httpx2
        import openai

        key = os.environ.get(self._key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidInputError(f"{self._key_variable} holds characters that a key cannot")

        def set_headers(request: "httpx2.Request") -> None:
            # The package's own describe this machine, and carry OPENAI_* variables that are meant for another host.
            request.headers = httpx2.Request("POST", request.url, content=request.content).headers
            request.headers.update({"Content-Type": "application/json", "User-Agent": "memsys"})
            if key:
                request.headers["Authorization"] = f"Bearer {key}"

        http = httpx2.Client(follow_redirects=False, event_hooks={"request": [set_headers]})
        with openai.OpenAI(
            base_url=self.url, api_key="unused", timeout=self._timeout, max_retries=self._retries, http_client=http
        ) as client:
            response = client.post(self.url, body=body, cast_to=httpx2.Response)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return _completion(response.json())
        raise ModelError("the endpoint's reply is not a chat completion; check its address")

    def _explained(self, status: int) -> str:
        if status in (401, 403):
            hint = f"check {self._key_variable}"
        elif status in (408, 409, 429) or status >= 500:
            hint = "try again later"
        else:
            hint = "check its address, which usually ends in /v1, and the model's name"
        return f"the endpoint answered HTTP {status}; {hint}"


def without_reasoning(reply: str) -> str:
    """Some chat templates open the `<think>` block themselves, and a reply that is cut short never closes it."""
    is_opened = reply.lstrip().startswith("<think>")
    reasoning, closed, answer = reply.partition("</think>")
    if closed and (is_opened or "<think>" not in reasoning):
        return answer.strip()
    return "" if is_opened else reply.strip()


def _completion(reply: Any) -> Completion:
    choice = reply["choices"][0]
    text, is_truncated = choice["message"].get("content") or "", choice.get("finish_reason") == "length"
    match reply.get("usage"):
        case {"prompt_tokens": int(read), "completion_tokens": int(written)}:
            return Completion(without_reasoning(text), is_truncated, (read, written))
    return Completion(without_reasoning(text), is_truncated)


def _chat_url(base_url: str, key_variable: str) -> str:
    with suppress(ValueError):
        url = urlsplit(base_url)
        is_plain = base_url.isascii() and base_url.isprintable() and " " not in base_url and "@" not in url.netloc
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_plain:
            path = url.path.rstrip("/").removesuffix("/chat/completions")
            return url._replace(path=f"{path}/chat/completions").geturl()
    raise InvalidInputError(f"an endpoint must be like http://localhost:8000/v1, with any key in {key_variable}")
