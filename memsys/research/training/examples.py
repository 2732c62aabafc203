"""Labelled texts and pairs for fitting: the train split of the stories, and the standalone examples."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter

import numpy as np

from memsys.core.progress import progress
from memsys.core.records import MemoryType, Record, Scope, Source, Vectors
from memsys.engine.write.comparison import Claim, Comparison
from memsys.engine.write.writer import draft
from memsys.harness.cases.model import Step, Story
from memsys.harness.cases.sets.built_in import read_table
from memsys.models.inference import Input, Models
from memsys.text.tokens import language
from memsys.text.values import normalise

_SOMEONE, _SOMETIME = Scope(user="someone"), datetime(2025, 1, 1, tzinfo=UTC)
# How many of a claim's nearest earlier claims serve as examples of independence.
_NEAR_MISSES = 4
_APART = 0.45
_CHUNK = 256


@dataclass(frozen=True)
class Text:
    label: str
    text: str
    source: Source
    type: MemoryType
    lang: str | None
    group: str
    canary: str | None = None


@dataclass(frozen=True)
class Pair:
    label: str
    comparison: Comparison
    group: str


def texts(stories: Sequence[Story]) -> list[Text]:
    found = [
        Text(row["label"], row["text"], row["source"], row["type"], row["lang"], f"text {number}", row.get("canary"))
        for number, row in enumerate(read_table("examples", "texts"))
    ]
    found += [
        Text(row["label"], row["text"], row["source"], row["type"], row["lang"], row["document"])
        for row in read_table("examples", "documents")
    ]
    for story in stories:
        for step in story.steps:
            if step.is_memory:
                origin = story.origin(story.by_id[step.target] if step.label == "duplicate" else step)
                # Consent changes what may be stored, not what the text is.
                label = (
                    step.label if step.label not in ("keep", "duplicate") else "sensitive" if origin.consent else "keep"
                )
                found.append(Text(label, step.text, step.source, step.type, step.lang, story.name, step.canary))
    return found


def pairs(stories: Sequence[Story], models: Models) -> list[Pair]:
    written = read_table("examples", "pairs")
    rows = [*written, *_attribute_pairs(), *_document_pairs()]
    vectors = embed([row[side] for row in rows for side in ("old", "new")], models)
    found = []
    for number, row in enumerate(rows):
        old = _record(row["old"], _SOMEONE, _SOMETIME, row["old_source"])
        new = _record(row["new"], _SOMEONE, _SOMETIME, row["new_source"])
        comparison = Comparison(Claim(old, vectors[2 * number]), Claim(new, vectors[2 * number + 1]))
        found.append(Pair(row["relation"], comparison, row["new"]))
    return (
        found
        + list(_crossed(found[: len(written)]))
        + [pair for story in stories for pair in _story_pairs(story, models)]
    )


def embed(inputs: Sequence[str], models: Models) -> list[Vectors]:
    return [windows[0] for windows in in_batches(models.embed, inputs)]


def in_batches(model: Callable[[Sequence[Input]], Iterable[Vectors]], inputs: Sequence[Input]) -> list[Vectors]:
    """Shows progress, and lets the cache keep what was done before an interrupt."""
    starts = progress(range(0, len(inputs), _CHUNK), model.__name__, "batch")
    return [output for start in starts for output in model(inputs[start : start + _CHUNK])]


def _attribute_pairs() -> Iterator[dict[str, str]]:
    """Plain statements of everyday attributes, each set after an earlier one of its own attribute and of another."""
    generator = random.Random(0)
    rows = read_table("examples", "attributes")
    for new in rows:
        states = [old for old in rows if old["kind"] == "state" and old["lang"] == new["lang"] and old is not new]
        same = [old for old in states if old["attribute"] == new["attribute"]]
        # Attributes of one area, such as city and street, may well change together.
        other = [old for old in states if old["area"] != new["area"]]
        relation = "independent" if new["kind"] == "near miss" else "supersedes"
        olds = dict.fromkeys((old["text"] for old in generator.sample(same, 1 + (new["kind"] == "change"))), relation)
        if new["kind"] == "change":
            olds[generator.choice(other)["text"]] = "independent"
        for text, label in olds.items():
            yield {"relation": label, "old": text, "new": new["text"], "old_source": "user", "new_source": "user"}


def _document_pairs() -> Iterator[dict[str, str]]:
    """Parts of one document share a subject and differ in their numbers, yet are all true together."""
    for _, rows in groupby(read_table("examples", "documents"), itemgetter("document")):
        first, *rest = rows
        parts = [row["text"] for row in (first, *rest)]
        sources = dict.fromkeys(("old_source", "new_source"), first["source"])
        if len(parts) > 2:
            for old, new in ((parts[0], parts[1]), (" ".join(parts[:2]), " ".join(parts[2:]))):
                yield {"relation": "independent", "old": old, "new": new, **sources}


def _crossed(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Halves of different pairs. Written pairs are all on one subject, and a change elsewhere must retire nothing."""
    olds = np.stack([pair.comparison.old.vector for pair in pairs])
    languages = np.array([language(pair.comparison.old.record.text) for pair in pairs])
    generator = np.random.default_rng(0)
    for pair, own in zip(pairs, languages, strict=True):
        cosines = olds @ pair.comparison.new.vector
        # Closer ones, or ones close to its own old half, may truly be about the same thing.
        is_apart = (np.maximum(cosines, olds @ pair.comparison.old.vector) < _APART) & (languages == own)
        if len(choices := np.flatnonzero(is_apart & (cosines > _APART / 2))):
            other = pairs[generator.choice(choices)].comparison.old
            old = replace(other, record=replace(other.record, source=pair.comparison.old.record.source))
            if set(old.everyday).isdisjoint(pair.comparison.old.everyday):
                yield Pair("independent", Comparison(old, pair.comparison.new), pair.group)


def _story_pairs(story: Story, models: Models) -> Iterator[Pair]:
    steps = [
        step
        for step in story.steps
        if step.op == "write" and step.label in ("keep", "duplicate") and step.type != "turn"
    ]
    vectors = embed([step.text for step in steps], models)
    claims = {
        step.id: Claim(_record(step.text, step.scope, step.at, step.source), vector)
        for step, vector in zip(steps, vectors, strict=True)
    }
    labelled = _labelled_relations(story, claims)
    involved = {old for old, _ in labelled} | {id for step in story.steps for id in step.stale}
    for place, new in enumerate(steps):
        earlier = [old.id for old in steps[:place] if _home(old) == _home(new) and old.label == "keep"]
        earlier.sort(key=lambda id: -float(claims[id].vector @ claims[new.id].vector))
        for rank, id in enumerate(earlier):
            label = labelled.get((id, new.id))
            # The labels name one successor of an outdated claim, but there may be others.
            is_unsure = id in involved and any(new.id in pair for pair in labelled)
            if label or (rank < _NEAR_MISSES and not is_unsure):
                yield Pair(label or "independent", Comparison(claims[id], claims[new.id]), story.name)


def _labelled_relations(story: Story, claims: dict[str, Claim]) -> dict[tuple[str, str], str]:
    relations = {}
    for step in story.steps:
        if step.label == "duplicate":
            relations[step.target, step.id] = "duplicate"
        relations |= {(one, other): "conflicts" for one in step.conflicting for other in step.conflicting}
        for old in filter(claims.__contains__, step.stale):
            later = [id for id in step.relevant if id in claims and story.by_id[id].at > story.by_id[old].at]
            if later:
                closest = int(np.argmax([claims[id].vector @ claims[old].vector for id in later]))
                relations[old, later[closest]] = "supersedes"
    return relations


def _home(step: Step) -> tuple[str, str, str | None]:
    return step.org, step.user, step.project


def _record(text: str, scope: Scope, at: datetime, source: Source) -> Record:
    return draft(text, scope, at, type="fact", source=source, normalised=normalise(text))
