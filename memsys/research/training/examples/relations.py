"""Does a later claim repeat, supersede, amend or dispute an earlier one?"""

import random
from collections.abc import Iterator
from itertools import combinations, groupby, pairwise, permutations, product
from operator import itemgetter
from typing import Any

import numpy as np

from memsys.harness.cases.model import Step, Story
from memsys.harness.cases.sets.built_in import read_table
from memsys.models import tasks
from memsys.models.inference import Models
from memsys.research.training.examples import memora
from memsys.research.training.examples.conversations import conversations
from memsys.research.training.examples.corpus import closeness, linked, memories, real_stories, training_stories, untidy
from memsys.research.training.optimise import Example
from memsys.text.tokens import words

Labelled = tuple[str | None, str, str, str, str]
"""The relation, or None to ask the teacher; the two texts; their sources."""

_NONE = "independent"
_HOME = {"home city", "street address", "country of residence", "time zone"}


def examples(models: Models, generator: random.Random) -> Iterator[Example]:
    for relation, old, new, *sources in (
        *_written(models, generator),
        *_real(models, generator),
        *_of_chats(),
        *_of_memora(models),
    ):
        is_true = relation not in (None, _NONE)
        for _ in range(2 if is_true else 1):
            if not is_true and generator.random() < 0.15:
                sources = [generator.choice(("user", "agent", "web")) for _ in sources]
            pair = tasks.relation(untidy(old, generator), untidy(new, generator), *sources)
            yield Example(pair, {head: float(head == relation) if relation else None for head in tasks.RELATIONS})
            # The second time from other sources, so that the words decide.
            if generator.random() < (0.5 if relation == "conflicts" else 0.8):
                sources = [generator.choice(("user", "user", "agent", "web"))] * 2
            else:
                sources = ["user", "web"]


def _written(models: Models, generator: random.Random) -> Iterator[Labelled]:
    for story in training_stories():
        yield from _of_story(story, models, 5)
    pairs = [
        (row["relation"], row["old"], row["new"], row["old_source"], row["new_source"])
        for row in read_table("examples", "pairs")
    ]
    pairs += [
        (relation, row["old"], new, "user", "user")
        for row in read_table("examples", "contrasts")
        for relation in (*tasks.RELATIONS, _NONE)
        for new in row.get(relation, ())
    ]
    yield from pairs
    yield from _of_attributes(generator)
    for profile in read_table("examples", "profiles"):
        yield from ((*pair, "user", "user") for pair in _of_profile(profile, generator))
    # A change of one thing must retire no other thing.
    changes = [pair for pair in pairs if pair[0] != _NONE]
    for start in range(0, len(changes), 500):
        some = changes[start : start + 500]
        scores = closeness([old for _, old, *_ in some], [old for _, old, *_ in some], models)
        for (_, own, new, *sources), row in zip(some, scores, strict=True):
            others = [place for place in np.argsort(-row)[:40] if some[place][1] != own]
            yield None, some[others[0]][1], new, sources[0], sources[1]
            if apart := [place for place in others if row[place] < 0.55]:
                yield _NONE, some[apart[0]][1], new, sources[0], sources[1]
    for _, rows in groupby(read_table("examples", "documents"), itemgetter("document")):
        yield from ((_NONE, old["text"], new["text"], old["source"], new["source"]) for old, new in pairwise(rows))


def _of_story(story: Story, models: Models, near: int) -> Iterator[Labelled]:
    """Its labelled relations, and each claim with its `near` nearest earlier ones."""
    claims = [step for step in memories(story) if step.op == "write" and step.type != "turn"]
    if len(claims) < 2:
        return
    scores = closeness([step.text for step in claims], [step.text for step in claims], models)
    relations = _relations(story, claims, scores)
    involved = {id for pair in relations for id in pair} | {id for step in story.steps for id in step.stale}
    for place, new in enumerate(claims):
        earlier = [claims[other] for other in np.argsort(-scores[place, :place]) if claims[other].scope.sees(new.scope)]
        for rank, old in enumerate(earlier):
            relation = relations.get((old.id, new.id))
            # The labels name one successor of a claim, but its repeats and rivals may stand in the same relation.
            is_unsure = {old.id, new.id} <= involved and scores[place, claims.index(old)] > 0.75
            if relation or rank < near:
                yield relation or (None if is_unsure else _NONE), old.text, new.text, old.source, new.source


def _relations(story: Story, claims: list[Step], scores: np.ndarray) -> dict[tuple[str, str], str]:
    relations = {(id, step.id): name for step in claims for name in tasks.RELATIONS for id in linked(step, name)}
    is_explicit, places = bool(relations), {step.id: place for place, step in enumerate(claims)}
    for step in story.steps:
        if step.label == "duplicate":
            relations[step.target, step.id] = "duplicate"
        if not is_explicit:
            relations |= {(one, other): "conflicts" for one in step.conflicting for other in step.conflicting}
            for old in filter(places.__contains__, step.stale):
                if later := [id for id in step.relevant if places.get(id, -1) > places[old]]:
                    relations[old, max(later, key=lambda id: scores[places[id], places[old]])] = "supersedes"
    return relations


def _of_attributes(generator: random.Random) -> Iterator[Labelled]:
    """Plain statements of everyday attributes, each after earlier ones of its own attribute and of others."""
    rows = read_table("examples", "attributes")
    for new, kind in product(rows, ("state", "change")):
        earlier = [old for old in rows if old["kind"] == kind and old["lang"] == new["lang"] and old is not new]
        same = generator.choice([old for old in earlier if old["attribute"] == new["attribute"]])
        yield _NONE if new["kind"] == "near miss" else "supersedes", same["text"], new["text"], "user", "user"
        others = generator.sample([old for old in earlier if _are_apart(old, new)], 3 if kind == "state" else 1)
        yield from ((_NONE, other["text"], new["text"], "user", "user") for other in others)


def _are_apart(old: dict[str, str], new: dict[str, str]) -> bool:
    """Attributes of one area, such as employer and manager, may well change together."""
    attributes = {old["attribute"], new["attribute"]}
    is_plain = new["kind"] == "state" and len(attributes) == 2 and not attributes <= _HOME
    return old["area"] != new["area"] or is_plain


def _of_profile(profile: dict[str, Any], generator: random.Random) -> Iterator[tuple[str, str, str]]:
    """Notes on one subject. The values of one attribute follow each other, and all else holds together."""
    changes, together = profile["changes"], [*profile.get("sets", ()), *profile.get("remarks", ())]
    for notes in changes:
        yield from (("supersedes", old, new) for old, new in combinations(notes, 2))
        yield "supersedes", notes[-1], notes[0]  # what was told as a change may change again
        others = [other[0] for other in generator.sample(changes, 3) if other is not notes][: generator.choice((1, 2))]
        yield "amends", _joined([notes[0], *others], generator), notes[-1]
        yield generator.choice(
            (
                ("supersedes", notes[0], _joined([notes[-1], *others], generator)),
                (_NONE, _joined(others, generator), notes[-1]),
            )
        )
    for notes in together:
        yield from ((_NONE, old, new) for old, new in permutations(notes, 2))
    for own, other in permutations([*changes, *together], 2):
        old = generator.choice(own)
        new = max(generator.sample(other, len(other)), key=lambda note: len({*words(note)} & {*words(old)}))
        if generator.random() < (0.7 if own in changes else 0.15):
            yield _NONE, old, new


def _joined(notes: list[str], generator: random.Random) -> str:
    parts = [note.rstrip(".。") for note in generator.sample(notes, len(notes))]
    return generator.choice((", ", "; ", ". ")).join(parts)


def _real(models: Models, generator: random.Random) -> Iterator[Labelled]:
    pairs = [pair for story in real_stories("rules") for pair in _of_story(story, models, 4)]
    for name, most in (("personas", 10), ("tldr", 2)):
        for story in real_stories(name):
            every = list(combinations(story.steps, 2))
            chosen = generator.sample(every, min(most if story.steps[0].lang == "en" else 4, len(every)))
            source = generator.choice((story.steps[0].source, "user"))
            pairs += [(_NONE, old.text, new.text, source, source) for old, new in chosen]
    for pair in pairs:
        # Real files do repeat themselves, so a near copy may not be independent.
        old, new = set(words(pair[1])), set(words(pair[2]))
        if not old >= new and len(old ^ new) >= 2:
            yield pair


def _of_chats() -> Iterator[Labelled]:
    for chat in conversations():
        spans = [span for _, span, _ in chat.spans() if "id" in span]
        fixed = {id for span in spans for id in span.get("fixes", ())}
        for old, new in combinations((span for span in spans if span["id"] not in fixed), 2):
            relation = "supersedes" if old["id"] in new.get("supersedes", ()) else _NONE
            yield relation, chat.memories[old["id"]], chat.memories[new["id"]], "user", "user"


def _of_memora(models: Models) -> Iterator[Labelled]:
    for persona in memora.personas():
        operations = list(memora.operations(persona))
        scores = closeness([one.text for one in operations], [one.text for one in operations], models)
        latest: dict[str, str] = {}
        for place, new in enumerate(operations):
            if new.replaces in latest:
                yield "supersedes", latest.pop(new.replaces), new.text, "user", "user"
            for other in np.argsort(-scores[place, :place])[:3]:
                if (old := operations[other]).subject not in (new.subject, new.replaces):
                    yield _NONE, old.text, new.text, "user", "user"
            latest[new.subject] = new.text
