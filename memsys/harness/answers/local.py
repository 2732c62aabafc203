"""A Hugging Face model as the reader: sequence-to-sequence or causal, decoded greedily on the CPU."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from memsys.core.errors import InvalidInputError, ModelError
from memsys.harness.answers.prompts import Prompt, Reply
from memsys.models.chat import without_reasoning
from memsys.models.download import disable_telemetry

DEFAULT_READER = "google/flan-t5-base"

_REVISIONS = {
    DEFAULT_READER: "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
# Safetensors only: the older weight format is a pickle.
_MODEL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors"]
_LONGEST_WINDOW = 4096


class LocalReader:
    def __init__(self, model: str, max_tokens: int) -> None:
        """`model` is a folder, or a repository with an optional `@revision`. The weights load on first use."""
        disable_telemetry()
        if Path(model).is_dir():
            self._folder = Path(model).resolve()
            self.name = self._folder.name
            version = str(sorted((file.name, file.stat().st_mtime_ns) for file in self._folder.iterdir()))
        else:
            repository, _, revision = model.partition("@")
            self._folder = _download(repository, revision or _REVISIONS.get(repository, "main"))
            self.name, version = f"{repository}@{self._folder.name}", ""
        self.identity = f"{self.name} {version} {max_tokens}"
        self._max_tokens = max_tokens

    def answer(self, prompts: Sequence[Prompt]) -> Iterator[Reply]:
        """One batch, whose time is shared equally among its prompts."""
        model, tokenizer = self._model, self._tokenizer
        start = time.perf_counter()
        fitted = [self._fit(prompt) for prompt in prompts]
        inputs = [self._encode(prompt) for prompt in fitted]
        side = "right" if model.config.is_encoder_decoder else "left"
        batch = tokenizer.pad({"input_ids": inputs}, padding_side=side, return_tensors="pt")
        outputs = model.generate(
            **batch, max_new_tokens=self._max_tokens, do_sample=False, num_beams=1, pad_token_id=tokenizer.pad_token_id
        )
        outputs = outputs[:, 1 if model.config.is_encoder_decoder else batch["input_ids"].shape[1] :].tolist()
        ms = (time.perf_counter() - start) * 1000 / len(prompts)
        for prompt, used, ids, output in zip(prompts, fitted, inputs, outputs, strict=True):
            written = sum(id != tokenizer.pad_token_id for id in output)
            flaws = {
                "cut": used != prompt,
                "unreadable": self._unknown in ids and self._lacks_letters(used.text),
                "truncated": written == self._max_tokens and output[-1] != tokenizer.eos_token_id,
            }
            yield Reply(
                without_reasoning(tokenizer.decode(output, skip_special_tokens=True)),
                len(ids),
                written,
                ms,
                tuple(flaw for flaw, holds in flaws.items() if holds),
            )

    def _lacks_letters(self, text: str) -> bool:
        """An unknown emoji or brace leaves a text readable."""
        letters = "".join(char if char.isalpha() else " " for char in text)
        return self._unknown in self._tokenizer(letters, verbose=False)["input_ids"]

    def _fit(self, prompt: Prompt) -> Prompt:
        """Cut the end of the context, where the worst hits are, and never the question."""
        config = self._model.config
        positions = getattr(config, "max_position_embeddings", _LONGEST_WINDOW)
        window = min(self._tokenizer.model_max_length, positions, _LONGEST_WINDOW)
        room = window if config.is_encoder_decoder else window - self._max_tokens
        if len(self._encode(prompt)) <= room:
            return prompt

        def shortened(length: int) -> Prompt:
            return replace(prompt, context=prompt.context[:length])

        fitting = bisect_right(range(len(prompt.context)), room, key=lambda size: len(self._encode(shortened(size))))
        if not fitting:
            raise InvalidInputError(f"a question and its answer do not fit in the {window} tokens of {self.name}")
        return shortened(fitting - 1)

    def _encode(self, prompt: Prompt) -> list[int]:
        # A memory that spells a control token stays text.
        text = self._control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", prompt.text)
        if is_chat := bool(self._tokenizer.chat_template):
            messages = [{"role": "user", "content": text}]
            text = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return list(self._tokenizer(text, add_special_tokens=not is_chat, verbose=False)["input_ids"])

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        special = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        return re.compile("|".join(map(re.escape, special)) or "(?!)")

    @property
    def _unknown(self) -> int | None:
        """Byte-level vocabularies read everything, and lend the name to their end-of-text token."""
        tokenizer = self._tokenizer
        return None if tokenizer.unk_token_id == tokenizer.eos_token_id else tokenizer.unk_token_id

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load("AutoTokenizer")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    @cached_property
    def _model(self) -> Any:
        config = self._load("AutoConfig")
        # An encoder would load too, with an untrained head.
        if not all(name.endswith(("Generation", "CausalLM", "LMHeadModel")) for name in config.architectures or ()):
            raise ModelError(f"{self.name} is not a model that writes text")
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        # Half precision is slow on a CPU.
        model, loaded = self._load(kind, use_safetensors=True, dtype="float32", output_loading_info=True)
        if missing := loaded["missing_keys"]:
            raise ModelError(f"{self.name} lacks {len(missing)} of its weights, such as {min(missing)}")
        return model

    def _load(self, loader: str, **options: object) -> Any:
        import transformers

        transformers.logging.disable_progress_bar()
        # FLAN-T5 draws a false alarm about tied weights. Missing ones, which do matter, are checked above.
        transformers.logging.set_verbosity_error()
        try:
            return getattr(transformers, loader).from_pretrained(self._folder, trust_remote_code=False, **options)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"cannot load {self.name} as a reader: {cause}") from error


def _download(repository: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=_MODEL_FILES))
    except Exception as error:
        raise ModelError(
            f"cannot download {repository} at {revision} ({type(error).__name__}), and it is not a folder"
        ) from error
