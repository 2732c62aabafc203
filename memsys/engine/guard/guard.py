"""Decide what of a text may be stored, and on what terms."""

from collections.abc import Sequence
from dataclasses import replace

from memsys.core.records import OUTSIDE_SOURCES, SENSITIVITIES, Admission, Record, Sensitivity, Vectors
from memsys.engine.config import Config
from memsys.engine.fitted.classifier import classifier
from memsys.engine.guard.features import HYPOTHESIS, second_look, text_features
from memsys.engine.guard.hidden import hides_text
from memsys.engine.guard.identifiers import has_identifier
from memsys.engine.guard.secrets import Redaction, redact_all
from memsys.models.inference import Models
from memsys.text.context import without_context
from memsys.text.tokens import passages, words
from memsys.text.values import normalise

# A longer text is judged passage by passage, so that one harmful sentence is not diluted.
_PASSAGE_TOKENS = 90


class Guard:
    def __init__(self, models: Models, config: Config) -> None:
        self._models, self._config = models, config

    def judge(
        self, offered: Sequence[Record], *, keep_trivial: bool = False, is_correction: bool = False
    ) -> list[Admission]:
        """Several at once, because the embedder is quicker on a batch."""
        texts = [without_context(record.text) for record in offered]
        cleaned = list(map(_without_secrets, offered, texts, redact_all(texts, self._models, self._config)))
        parts = [passages(one.record.text, _PASSAGE_TOKENS) if one.record else [] for one in cleaned]
        model = classifier("guard", self._config.fitted).models["embedder"]
        distinct = list(dict.fromkeys(part for own in parts for part in own))
        vectors = dict(zip(distinct, self._models.embed(distinct, model), strict=True))
        admissions = []
        for given, clean, own in zip(offered, cleaned, parts, strict=True):
            if clean.record is None:
                admissions.append(clean)
                continue
            chances = self._classify(clean.record, {part: vectors[part] for part in own})
            is_hiding = hides_text(without_context(given.text)) or hides_text(given.speaker or "")
            if keep_trivial:
                chances["trivial"] = 0.0
            admission = self._decide(clean.record, chances, is_hiding, is_correction)
            made = {(model.key, part): vectors[part] for part in own}
            admissions.append(Admission(admission.record, admission.reason or clean.reason, clean.redacted, made))
        return admissions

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
        in_conversation = record.type == "turn" and record.scope.session is not None
        if chances["trivial"] >= (write.empty_talk if in_conversation else write.trivial):
            return Admission(None, "trivial")
        return Admission(record)

    def _classify(self, record: Record, parts: dict[str, Vectors]) -> dict[str, float]:
        """A text is as harmful as its worst passage, and as trivial as its best."""
        judge = classifier("guard", self._config.fitted)
        each = [
            self._reconsidered(part, judge.chances(text_features(part, windows[0], record.source, record.type)))
            for part, windows in parts.items()
        ]
        return {name: (min if name == "trivial" else max)(one[name] for one in each) for name in each[0]}

    def _reconsidered(self, text: str, quick: dict[str, float]) -> dict[str, float]:
        """The inference model reads only what the quick classifier is unsure of."""
        write, nli = self._config.write, self._config.models.nli
        if nli is None or 1 - max(quick.values()) < write.inference_floor:
            return quick
        careful = classifier("guard_nli", self._config.fitted).check_fitted_on("nli", nli)
        return careful.chances(second_look(quick, self._models.infer([(text, HYPOTHESIS)])[0]))


def _without_secrets(offered: Record, text: str, redaction: Redaction) -> Admission:
    if not words(text):
        return Admission(None, "empty" if text == offered.text else "echo")
    if not redaction.is_useful:
        return Admission(None, "secret", redacted=True)
    record = replace(offered, text=redaction.text, normalised=normalise(redaction.text))
    return Admission(record, "secret_cut" if redaction.is_cut else "", redaction.is_cut)
