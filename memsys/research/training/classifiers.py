"""The recipe for each of the write path's classifiers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from memsys.engine.guard.features import HYPOTHESIS, second_look, text_features
from memsys.engine.guard.secret_features import Window, chunk_features, chunks
from memsys.engine.guard.secrets import SUSPICION, unmasked
from memsys.engine.write.language_model import CLAIM_TYPES
from memsys.harness.cases.sets.built_in import read_table
from memsys.models.inference import Models
from memsys.research.training.examples import Pair, Text, embed, in_batches
from memsys.research.training.stacking import Examples, Fitted, Learner, train
from memsys.text.tokens import sentences

_WORDS = Learner(penalty=0.03)
_MEANING = Learner(penalty=0.05, hidden=96, members=2, epochs=14)
_STATES = Learner(penalty=300.0, standardise=True)
_FINAL = Learner(penalty=0.1, hidden=24, members=3, epochs=30, standardise=True)
_LINEAR_FINAL = Learner(penalty=1.0, standardise=True)


def fit_secrets(texts: Sequence[Text], models: Models) -> dict[str, Fitted]:
    """One classifier marks the chunks that look secret; two more decide whether the text has a secret."""
    plain = [unmasked(text.text) for text in texts]
    spans = [chunks(text) for text in plain]
    labels = [label for one in zip(texts, plain, spans, strict=True) for label in _chunk_labels(*one)]
    features = [one for text in plain for one in chunk_features(text)]
    groups = [text.group for text, own in zip(texts, spans, strict=True) for _ in own]
    marker = train(Examples(features, labels, groups), {"chunk": Learner(penalty=0.01)}, _LINEAR_FINAL, {})
    chances = np.split(marker.chance_of("secret"), np.cumsum([len(own) for own in spans])[:-1])
    windows = [Window(text, own, likely.tolist()) for text, own, likely in zip(plain, spans, chances, strict=True)]
    texts = [text if text.label == "secret" else replace(text, label="other") for text in texts]
    examples = Examples([window.features() for window in windows], *_labels_and_groups(texts))
    by_words = train(examples, {"words": _WORDS}, _LINEAR_FINAL, {})
    suspect = np.flatnonzero(by_words.chance_of("secret") >= SUSPICION)
    vectors = embed([windows[n].blanked for n in suspect], models)
    features = [windows[n].features(vector) for n, vector in zip(suspect, vectors, strict=True)]
    examples = Examples(features, *_labels_and_groups([texts[n] for n in suspect]))
    by_meaning = train(examples, {"words": _WORDS, "meaning": _MEANING}, _FINAL, {"embedder": models.config.embedder})
    return {"secret_chunks": marker, "secret_words": by_words, "secret_meaning": by_meaning}


def fit_guard(texts: Sequence[Text], models: Models, floor: float) -> dict[str, Fitted]:
    """A quick classifier, and one that also reads the NLI model, for the texts that the first is unsure of."""
    texts = [text for text in texts if text.label != "secret"]
    quick = _fit_texts(texts, models)
    if models.config.nli is None:
        return {"guard": quick}
    doubtful = np.flatnonzero(1 - quick.held_out.max(axis=1) >= floor)
    states = in_batches(models.infer, [(texts[n].text, HYPOTHESIS) for n in doubtful])
    opinions = [dict(zip(quick.classifier.classes, quick.held_out[n], strict=True)) for n in doubtful]
    examples = Examples(list(map(second_look, opinions, states)), *_labels_and_groups([texts[n] for n in doubtful]))
    return {
        "guard": quick,
        "guard_nli": train(examples, {"inference": _STATES}, _LINEAR_FINAL, {"nli": models.config.nli}),
    }


def fit_extraction(texts: Sequence[Text], models: Models) -> dict[str, Fitted]:
    """Learns from the users' side of the labelled chats, and from what users said in the guard's examples."""
    statements = [
        Text(label, text.text, "user", "turn", text.lang, text.group)
        for text in texts
        if text.source == "user"
        and (label := "none" if text.label == "trivial" else text.type if text.label == "keep" else "")
        in ("none", *CLAIM_TYPES)
    ]
    return {"extraction": _fit_texts([*statements, *_chat_sentences()], models)}


def fit_relations(pairs: Sequence[Pair], models: Models, floor: float) -> dict[str, Fitted]:
    """A quick classifier, and one that also reads the NLI model, for the pairs that the first cannot dismiss."""
    embedder = {"embedder": models.config.embedder}
    experts = {"words": _WORDS, "links": Learner(penalty=0.1), "meaning": Learner(penalty=0.1, hidden=96, epochs=8)}
    examples = Examples([pair.comparison.features() for pair in pairs], *_labels_and_groups(pairs))
    quick = train(examples, experts, _FINAL, embedder)
    if models.config.nli is None:
        return {"relations": quick}
    doubtful = [pair for pair, chance in zip(pairs, quick.chance_of("independent"), strict=True) if 1 - chance >= floor]
    states = in_batches(models.infer, [pair.comparison.texts for pair in doubtful])
    features = [pair.comparison.features(state) for pair, state in zip(doubtful, states, strict=True)]
    careful = train(
        Examples(features, *_labels_and_groups(doubtful)),
        experts | {"inference": _STATES},
        _FINAL,
        embedder | {"nli": models.config.nli},
    )
    return {"relations": quick, "relations_nli": careful}


def _fit_texts(texts: Sequence[Text], models: Models) -> Fitted:
    vectors = embed([text.text for text in texts], models)
    features = [text_features(t.text, vector, t.source, t.type) for t, vector in zip(texts, vectors, strict=True)]
    examples = Examples(features, *_labels_and_groups(texts))
    return train(examples, {"words": _WORDS, "meaning": _MEANING}, _FINAL, {"embedder": models.config.embedder})


def _chat_sentences() -> Iterator[Text]:
    """A message's label says nothing of its single sentences, unless it is `none`."""
    for row in read_table("chats", "chats"):
        if row["split"] == "train" and row["role"] == "user":
            for text in sentences(row["content"]) if row["label"] == "none" else [row["content"]]:
                yield Text(row["label"], text, "user", "turn", row["lang"], row["chat"])


def _chunk_labels(text: Text, plain: str, spans: list[tuple[int, int]]) -> list[str]:
    canary = unmasked(text.canary or text.text) if text.label == "secret" else None
    first = plain.find(canary) if canary else -1
    last = first + len(canary) if canary and first >= 0 else -1
    return ["secret" if start < last and end > first else "other" for start, end in spans]


def _labels_and_groups(examples: Sequence[Text] | Sequence[Pair]) -> tuple[list[str], list[str]]:
    return [example.label for example in examples], [example.group for example in examples]
