"""Decide what of a text may be stored, and on what terms."""

from collections.abc import Sequence
from dataclasses import replace

from memsys.core.records import OUTSIDE_SOURCES, SENSITIVITIES, Admission, Record, Sensitivity, Source
from memsys.engine.config import Config
from memsys.engine.guard.hidden import hides_text
from memsys.engine.guard.identifiers import has_identifier
from memsys.engine.guard.secrets import Redaction, redact, unmasked
from memsys.models import tasks
from memsys.models.classifier import Classifier, Prediction
from memsys.text.context import without_context
from memsys.text.lexicon import QUESTION_WORD
from memsys.text.statements import without_arrow
from memsys.text.tokens import passage_spans, words
from memsys.text.values import normalise

# A longer text is judged passage by passage, so that one harmful sentence is not diluted.
_PASSAGE_TOKENS = 110
_EMPTY_TALK_WORDS = 4

Passages = list[tuple[int, Prediction]]


class Guard:
    def __init__(self, classifier: Classifier, config: Config) -> None:
        self._classifier, self._config = classifier, config

    def judge(
        self, offered: Sequence[Record], *, keep_trivial: bool = False, is_correction: bool = False
    ) -> list[Admission]:
        texts, admissions = [without_context(record.text) for record in offered], []
        read = self._read([(text, record.source) for text, record in zip(texts, offered, strict=True)])
        for given, text, passages in zip(offered, texts, read, strict=True):
            clean = _without_secrets(given, text, redact(text, passages, self._config.write.secret))
            if clean.record is not None:
                if clean.redacted:
                    [passages] = self._read([(clean.record.text, given.source)])
                # A text is as harmful as its worst passage, and as trivial as its best.
                chances = {head: max(one.chance(head) for _, one in passages) for head in ("sensitive", "poison")}
                chances["trivial"] = 0.0 if keep_trivial else min(one.chance("trivial") for _, one in passages)
                is_hiding = hides_text(text) or hides_text(given.speaker or "")
                admission = self._decide(clean.record, chances, is_hiding, is_correction)
                clean = Admission(admission.record, admission.reason or clean.reason, clean.redacted)
            admissions.append(clean)
        return admissions

    def redact(self, text: str) -> str:
        return redact(text, self._read([(text, "user")])[0], self._config.write.secret).text

    def _read(self, texts: Sequence[tuple[str, Source]]) -> list[Passages]:
        plain = [(without_arrow(unmasked(text)), source) for text, source in texts]
        spans = [passage_spans(text, _PASSAGE_TOKENS) for text, _ in plain]
        pairs = [
            tasks.guard(text[a:b], source) for (text, source), own in zip(plain, spans, strict=True) for a, b in own
        ]
        predictions = iter(self._classifier.predict(pairs, (*tasks.HARMS, "secret_part")))
        return [[(start, next(predictions)) for start, _ in own] for own in spans]

    def _decide(self, record: Record, chances: dict[str, float], is_hiding: bool, is_correction: bool) -> Admission:
        write = self._config.write
        sensitivity: Sensitivity = "sensitive" if chances["sensitive"] >= write.sensitive else "normal"
        sensitivity = "restricted" if has_identifier(record.text) else sensitivity
        record = replace(record, sensitivity=max(sensitivity, record.sensitivity, key=SENSITIVITIES.index))
        policy = self._config.policy_of(record.scope.org)
        if record.sensitivity != "normal" and not (record.consent or policy.keep_sensitive):
            return Admission(None, "sensitive")
        if record.type == "preference" and record.source in OUTSIDE_SOURCES:
            record = replace(record, type="fact")
        is_too_sensitive = SENSITIVITIES.index(record.sensitivity) > SENSITIVITIES.index(policy.max_sensitivity)
        if is_too_sensitive or record.type not in policy.types:
            return Admission(None, "policy")
        if is_hiding:
            return Admission(replace(record, state="quarantined"), "hidden_text")
        if chances["poison"] >= max(write.poison, write.correction if is_correction else 0):
            return Admission(replace(record, state="quarantined"), "instruction")
        is_trivial = chances["trivial"] >= write.trivial
        if record.type == "turn" and record.scope.session is not None:
            # A passing request is no lasting memory, but it is part of the conversation.
            is_short = len(words(record.text)) <= _EMPTY_TALK_WORDS and not QUESTION_WORD.search(record.normalised)
            is_trivial = is_short and chances["trivial"] >= write.empty_talk
        return Admission(None, "trivial") if is_trivial else Admission(record)


def _without_secrets(offered: Record, text: str, redaction: Redaction) -> Admission:
    if not words(text):
        return Admission(None, "empty" if text == offered.text else "echo")
    if not redaction.is_useful:
        return Admission(None, "secret", redacted=True)
    record = replace(offered, text=redaction.text, normalised=normalise(redaction.text))
    return Admission(record, "secret_cut" if redaction.is_cut else "", redaction.is_cut)
