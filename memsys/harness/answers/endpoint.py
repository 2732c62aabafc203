"""An OpenAI-compatible endpoint as the reader."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from memsys.harness.answers.prompts import Prompt, Reply
from memsys.models.chat import ChatModel
from memsys.text.tokens import count_tokens

_REASONING_TOKENS = 4096


class EndpointReader:
    def __init__(self, base_url: str, model: str, max_tokens: int, timeout: float) -> None:
        self._chat = ChatModel(base_url, model, "MEMSYS_LLM_API_KEY", timeout, retries=4)
        self.name, self.identity = model, f"{model} {self._chat.url} {max_tokens}"
        self._max_tokens = max_tokens

    def answer(self, prompts: Sequence[Prompt]) -> Iterator[Reply]:
        """The prompts of a batch are sent at the same time."""
        with ThreadPoolExecutor(len(prompts)) as pool:
            yield from pool.map(self._ask, prompts)

    def _ask(self, prompt: Prompt) -> Reply:
        for limit in (self._max_tokens, self._max_tokens + _REASONING_TOKENS):
            start = time.perf_counter()
            reply = self._chat.complete([{"role": "user", "content": prompt.text}], max_tokens=limit)
            # Otherwise the model spent all its tokens on reasoning.
            if reply.text or not reply.is_truncated:
                break
        ms = (time.perf_counter() - start) * 1000
        read, written = reply.tokens or (count_tokens(prompt.text), count_tokens(reply.text))
        flaws = {"truncated": reply.is_truncated, "estimated": not reply.tokens}
        return Reply(reply.text, read, written, ms, tuple(flaw for flaw, holds in flaws.items() if holds))
