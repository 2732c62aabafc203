"""Cut secrets out of a log, and leave out what is sensitive. This is where logs reach the engine's guard."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memsys.core.locations import IN_MEMORY
from memsys.core.progress import progress
from memsys.core.records import SECRET_MARK, Scope, Sensitivity
from memsys.engine import Config, Memory
from memsys.harness.cases.formats.steps import cell_text
from memsys.harness.logs.message import Counts, Message
from memsys.harness.replay.finder import Finder
from memsys.text.normalise import flatten
from memsys.text.tokens import word_rarity, words

# With room for what is planted, a message fits in a cell of Excel even if it is all emoji.
MAX_CHARS = 16_000
# Stricter than the engine's own: a message that is left out by mistake costs the cases little.
_SENSITIVE = 0.5
_BATCH = 64
# A shorter secret, such as a PIN, may mean something else in another conversation.
_UNIQUE_CHARS = 8

Judged = dict[str, tuple[str, Sensitivity | None]]


def made_safe(messages: Sequence[Message], config: Config, counts: Counts, *, keep_sensitive: bool) -> list[Message]:
    tidy = list(_tidied(messages, counts))
    judged = _judged(list(dict.fromkeys(message.text for message in tidy)), config)
    echoes = _Echoes(tidy, {text: cut for text, (cut, _) in judged.items() if cut != text})
    kept, withheld = [], set[tuple[str, str]]()
    for message in tidy:
        cut, sensitivity = judged[message.text]
        text = echoes.cut(cut, message)
        if message.role == "assistant" and message.conversation in withheld:
            counts["left out: replies to a secret or to sensitive text"] += 1
            continue
        is_withheld = sensitivity == "restricted" or (sensitivity == "sensitive" and not keep_sensitive)
        # A reply often says it again, in words that the guard does not know.
        if message.role == "user":
            (withheld.add if is_withheld or cut != message.text else withheld.discard)(message.conversation)
        if is_withheld:
            counts["left out: sensitive"] += 1
        elif sensitivity is None or not words(text.replace(SECRET_MARK, "")):
            counts["left out: little but a secret"] += 1
        else:
            counts["had a secret cut out"] += text.count(SECRET_MARK) > message.text.count(SECRET_MARK)
            kept.append(replace(message, text=cell_text(text), is_sensitive=sensitivity != "normal"))
    return kept


def _tidied(messages: Sequence[Message], counts: Counts) -> Iterator[Message]:
    """As a case file would give them back."""
    for message in messages:
        text = re.sub("[\0\ud800-\udfff]", "\ufffd", message.text)
        if len(text) > MAX_CHARS:
            counts[f"cut short at {MAX_CHARS:,} characters"] += 1
            # At a space, since half of a key would not be known as one.
            text = re.sub(r"\A[!-~]+", "", text[:MAX_CHARS][::-1])[::-1]
        try:
            text = cell_text(text)
        except ValueError:
            text = ""
        if words(text):
            yield replace(message, text=text)
        else:
            counts["left out: no words"] += 1


def _judged(texts: Sequence[str], config: Config) -> Judged:
    """Each text without its secrets, and how sensitive it is: None if it is refused whole."""
    strict = {"ledger": None, "write": {"sensitive": min(config.write.sensitive, _SENSITIVE)}}
    judged, waiting = Judged(), []
    with Memory.open(IN_MEMORY, config.unrestricted().replace(strict)) as memory:
        for number, text in enumerate(progress(texts, "secrets", "message"), 1):
            waiting.append(text)
            if len(waiting) == _BATCH or number == len(texts):
                admissions = memory.admit(waiting, Scope(user="log"), source="user", consent=True)
                for given, one in zip(waiting, admissions, strict=True):
                    record = one.record
                    judged[given] = (record.text, record.sensitivity) if record else (memory.redact(given), None)
                waiting = []
    return judged


class _Echoes:
    """A secret that the guard knew by the words around it may stand bare in another message."""

    def __init__(self, messages: Sequence[Message], cuts: dict[str, str]) -> None:
        self._conversations = defaultdict[str, set[tuple[str, str]]](set)
        for message in messages:
            for secret in _secrets(message.text, cuts[message.text]) if message.text in cuts else ():
                self._conversations[secret].add(message.conversation)
        self._finder = Finder(self._conversations)

    def cut(self, text: str, message: Message) -> str:
        for secret in sorted(self._finder.within(flatten(text)) - {""}, key=lambda one: (-len(one), one)):
            if len(secret) >= _UNIQUE_CHARS or message.conversation in self._conversations[secret]:
                pattern = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])")
                text = pattern.sub(SECRET_MARK, text)
                if pattern.search(flatten(text)):  # in another width, or with invisible characters
                    return SECRET_MARK
        return text


def _secrets(text: str, cut: str) -> Iterator[str]:
    """The codes and made-up words among what was cut."""
    rest, removed = flatten(text), []
    for kept in filter(None, flatten(cut).split(SECRET_MARK)):
        before, _, rest = rest.partition(kept)
        removed.append(before)
    for chunk in re.findall(r"[!-~]+", " ".join([*removed, rest])):
        chunk = chunk.strip("\"'`.,;:!?()[]{}<>")
        if len(chunk) >= 4 and (re.search(r"\d", chunk) or word_rarity(chunk.partition("'")[0]) == 1):
            yield chunk
