"""Pick the durable statements out of a chat."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from memsys.core import checks
from memsys.core.clock import now
from memsys.core.errors import InvalidInputError
from memsys.core.records import SECRET_MARK, Record, Scope
from memsys.engine.config import Config
from memsys.engine.fitted.classifier import classifier
from memsys.engine.guard.features import text_features
from memsys.engine.guard.guard import Guard
from memsys.engine.guard.hidden import hides_text
from memsys.engine.guard.secrets import redact
from memsys.engine.write.language_model import CLAIM_TYPES, Statement, ask_for_statements
from memsys.engine.write.writer import draft
from memsys.models.inference import Models
from memsys.text.context import without_context
from memsys.text.tokens import sentences, words

MAX_MESSAGES = 10_000


class Extractor:
    """Only the user's messages are read, so what an agent repeats from memory or guesses is never learnt."""

    def __init__(self, models: Models, config: Config) -> None:
        self._models, self._config = models, config

    def drafts(self, messages: Sequence[Mapping[str, Any]], scope: Scope, consent: bool, at: datetime) -> list[Record]:
        checks.count("the number of messages", len(messages), MAX_MESSAGES)
        said = [entry for entry in map(_read, range(len(messages)), messages) if entry]
        return [
            # Messages with no time of their own are a microsecond apart, so that the later one prevails.
            draft(
                statement.text,
                scope,
                time or at - timedelta(microseconds=len(said) - 1 - place),
                type=statement.type,
                source="user",
                consent=consent,
                derived_from=id,
            )
            for place, (id, text, time) in enumerate(said)
            for statement in self.statements(text, scope, consent)
        ]

    def statements(self, message: str, scope: Scope, consent: bool) -> list[Statement]:
        if hides_text(message):
            return [Statement(message, "fact")]  # whole, for the guard to quarantine
        parts = list(filter(words, sentences(redact(without_context(message), self._models, self._config).text)))
        asked = None
        if self._config.extraction.base_url and (sent := self._sendable(parts, scope, consent)):
            asked = ask_for_statements(" ".join(sent), self._config.extraction)
            parts = parts if asked is None else [part for part in parts if part not in sent]
        return [*(asked or ()), *self._classified([part for part in parts if SECRET_MARK not in part])]

    def warm_up(self) -> None:
        sentence = "I live in Porto."
        list(self._classified([redact(sentence, self._models, self._config).text]))
        self._models.embed([sentence])
        if self._config.models.nli:
            self._models.infer([(sentence, sentence)])

    def _sendable(self, parts: list[str], scope: Scope, consent: bool) -> list[str]:
        """What is too sensitive to be stored does not leave the machine either."""
        types = self._config.policy_of(scope.org).types

        def allowed(texts: list[str]) -> list[str]:
            drafts = [draft(text, scope, now(), type=types[0], source="user", consent=consent) for text in texts]
            admissions = Guard(self._models, self._config).judge(drafts, keep_trivial=True)
            return [
                text for text, one in zip(texts, admissions, strict=True) if one.reason not in ("sensitive", "policy")
            ]

        # Sentences that are harmless alone may be sensitive together.
        return sent if types and (sent := allowed(parts)) and allowed([" ".join(sent)]) else []

    def _classified(self, parts: list[str]) -> Iterator[Statement]:
        """Durable sentences that follow each other stay together, since one often explains the other."""
        judge = classifier("extraction", self._config.fitted)
        vectors = self._models.embed(parts, judge.models["embedder"])
        judged = [
            (part, judge.chances(text_features(part, windows[0], "user", "turn")))
            for part, windows in zip(parts, vectors, strict=True)
        ]
        for is_durable, group in groupby(judged, lambda one: 1 - one[1]["none"] >= self._config.write.durable):
            run = list(group)
            if is_durable:
                totals = {name: sum(chances[name] for _, chances in run) for name in CLAIM_TYPES}
                yield Statement(" ".join(part for part, _ in run), max(totals, key=totals.__getitem__))


def _read(position: int, message: object) -> tuple[str, str, datetime | None] | None:
    """A user's message as its id, text and time. The id defaults to its position, as no memory's id is written."""
    what = f"messages[{position}]"
    if not isinstance(message, Mapping) or "role" not in message:
        raise InvalidInputError(f"{what} must be a mapping with 'role' and 'content'")
    if message["role"] != "user":
        return None
    content = message.get("content") or ""
    if isinstance(content, list):  # the parts of a multimodal message
        content = "\n".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
    time = None if message.get("at") is None else checks.moment(message["at"])
    return (
        checks.name(f"{what}.id", str(message.get("id", f"#{position}"))),
        checks.text(f"{what}.content", content),
        time,
    )
