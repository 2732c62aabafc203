"""Train a `Classifier`: experts first, then a final network on their out-of-fold opinions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from memsys.core.records import Floats, Rows, Vectors
from memsys.engine.fitted.classifier import DIRECT, HASH_BUCKETS, Classifier, Features, Network
from memsys.models.spec import ModelSpec

_FOLDS = 4


@dataclass(frozen=True)
class Learner:
    """A logistic regression, or with `hidden` units the average of a few small networks."""

    penalty: float
    hidden: int = 0
    members: int = 1
    epochs: int = 30
    standardise: bool = False

    def fit(self, inputs: Any, labels: Rows) -> Network:
        if not self.standardise:
            return self._fit(inputs, labels)
        scaler = StandardScaler().fit(inputs)
        (weights, bias), *rest = self._fit(scaler.transform(inputs), labels).layers
        first = weights / scaler.scale_[:, None], bias - (scaler.mean_ / scaler.scale_) @ weights
        return Network([(first[0].astype(np.float32), first[1].astype(np.float32)), *rest])

    def _fit(self, inputs: Any, labels: Rows) -> Network:
        with warnings.catch_warnings():
            # The number of epochs is a deliberate early stop.
            warnings.simplefilter("ignore", ConvergenceWarning)
            if not self.hidden:
                model = LogisticRegression(C=1 / self.penalty, max_iter=300).fit(inputs, labels)
                return Network([_last_layer(model.coef_.T, model.intercept_)])
            options = {"alpha": self.penalty, "max_iter": self.epochs, "batch_size": 128}
            nets = [
                MLPClassifier(self.hidden, random_state=n, **options).fit(inputs, labels) for n in range(self.members)
            ]
        # Side by side, several networks are one wide network.
        first = np.hstack([net.coefs_[0] for net in nets]), np.hstack([net.intercepts_[0] for net in nets])
        last = (
            np.vstack([net.coefs_[1] for net in nets]) / len(nets),
            np.mean([net.intercepts_[1] for net in nets], 0),
        )
        return Network([(first[0].astype(np.float32), first[1].astype(np.float32)), _last_layer(*last)])


@dataclass(frozen=True)
class Examples:
    features: Sequence[Features]
    labels: Sequence[str]
    groups: Sequence[str]
    """Examples of one story stay in one fold."""


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    labels: Sequence[str]
    held_out: Floats
    """Each example's chances of each class, from networks that were not fitted on it."""

    def chance_of(self, label: str) -> Floats:
        return self.held_out[:, self.classifier.classes.index(label)]


def train(
    examples: Examples, experts: Mapping[str, Learner], final: Learner, models: Mapping[str, ModelSpec]
) -> Fitted:
    classes, labels = np.unique(examples.labels, return_inverse=True)
    folds = list(GroupKFold(_FOLDS).split(labels, groups=examples.groups))
    networks, opinions = {}, []
    for block, learner in experts.items():
        inputs = _matrix([features[block] for features in examples.features])
        networks[block] = learner.fit(inputs, labels)
        opinions.append(_held_out(learner, inputs, labels, folds))
    joined = np.hstack([*opinions, _matrix([features[DIRECT] for features in examples.features])])
    classifier = Classifier(classes.tolist(), networks, final.fit(joined, labels), dict(models))
    return Fitted(classifier, examples.labels, softmax(_held_out(final, joined, labels, folds), axis=1))


def _held_out(learner: Learner, inputs: Any, labels: Rows, folds: Sequence[tuple[Rows, Rows]]) -> Floats:
    logits = np.zeros((len(labels), labels.max() + 1))
    for seen, unseen in folds:
        logits[unseen] = learner.fit(inputs[seen], labels[seen]).logits(inputs[unseen])
    return logits


def _matrix(blocks: Sequence[Any]) -> Any:
    if blocks[0].dtype.kind != "i":
        return np.stack(blocks).astype(np.float32)
    sizes = np.array([len(block) for block in blocks])
    values = np.repeat(1 / np.sqrt(sizes.clip(1)), sizes).astype(np.float32)
    return sparse.csr_array((values, np.concatenate(blocks), [0, *np.cumsum(sizes)]), (len(blocks), HASH_BUCKETS))


def _last_layer(weights: Any, bias: Any) -> tuple[Vectors, Vectors]:
    if weights.shape[1] == 1:  # for two classes, scikit-learn keeps one logit
        weights, bias = np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return weights.astype(np.float32), bias.astype(np.float32)
