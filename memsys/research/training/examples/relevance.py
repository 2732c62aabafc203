"""Does this query need this memory?"""

import random
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from memsys.harness.cases.model import Step, Story
from memsys.harness.cases.sets.built_in import read_table
from memsys.models import tasks
from memsys.models.inference import Models
from memsys.research.training.examples import memora
from memsys.research.training.examples.conversations import conversations
from memsys.research.training.examples.corpus import closeness, linked, memories, real_stories, training_stories, untidy
from memsys.research.training.optimise import Example
from memsys.text.dates import overlap, periods
from memsys.text.statements import closing_question
from memsys.text.tokens import best_passage
from memsys.text.values import normalise


def examples(models: Models, generator: random.Random) -> Iterator[Example]:
    for story in training_stories():
        yield from _of_story(story, models, generator, 14 if story.steps[0].type == "turn" else 8)
    for story in real_stories("faquad"):
        yield from _of_story(story, models, generator, 2)
    for story in memora.stories():
        yield from _of_story(story, models, generator, 40)
    stories = [one.story() for one in conversations()]
    everything = [step.text for story in stories for step in memories(story)]
    for story in stories:
        yield from _of_story(story, models, generator, 8)
        for query in (step for step in story.steps if step.op == "query"):
            yield Example(tasks.relevance(query.text, generator.choice(everything)), {"relevant": 0})
    for row in read_table("examples", "needs"):
        yield Example(tasks.relevance(row["query"], row["memory"]), {"relevant": 1})
        for other in generator.sample(everything, 2):
            yield Example(tasks.relevance(row["query"], other), {"relevant": 0})


def _of_story(story: Story, models: Models, generator: random.Random, near: int) -> Iterator[Example]:
    """Each query with its relevant memories, its `near` nearest others, and two at random."""
    stored, queries = memories(story), [step for step in story.steps if step.op == "query"]
    if not stored or not queries:
        return
    asked = {b.id: closing_question(a.text) for a, b in pairwise(stored) if b.type == "turn" and a.session == b.session}
    amendments = {id: step for step in stored for id in linked(step, "amends")}
    ended = {id for step in story.steps for id in (*linked(step, "supersedes"), *step.stale)}
    ended |= {
        step.target if step.op != "write" else step.id for step in story.steps if step.op != "write" or step.expires
    }
    scores = closeness([query.text for query in queries], [step.text for step in stored], models)
    for query, row in zip(queries, scores, strict=True):
        seen = [stored[place] for place in np.argsort(-row) if stored[place].at <= query.at]
        seen = [step for step in seen if query.scope.sees(story.origin(step).scope)]
        labels = {step.id: _label(step, query, step.id in ended, step.id in amendments) for step in seen}
        others = [step for step in seen if labels[step.id] == 0]
        far = generator.sample(others[near:], min(2, len(others[near:])))
        dates = periods(normalise(query.text), query.at.date())
        for step in dict.fromkeys(one.id for one in (*(one for one in seen if labels[one.id]), *others[:near], *far)):
            memory, amendment = story.by_id[step], amendments.get(step)
            passage = tasks.passage(
                untidy(best_passage(memory.text, query.text), generator, 0.08),
                memory.speaker,
                question=asked.get(step),
                amendment=amendment.text if amendment and amendment.at <= query.at else None,
                is_dated=bool(dates) and overlap(dates, normalise(memory.text), memory.at.date()),
            )
            weight = 3 if amendment and step in (*query.stale, *query.relevant) else 1
            yield Example(
                tasks.relevance(untidy(query.text, generator), passage), {"relevant": labels[step]}, weight=weight
            )


def _label(memory: Step, query: Step, has_ended: bool, is_amended: bool) -> int | None:
    """None for what is no concern of recall's, as a memory that the write path should have retired."""
    id = memory.target if memory.label == "duplicate" else memory.id
    if id in query.relevant:
        return 1
    if id in query.stale and is_amended:
        return 0
    return None if id in (*query.allowed, *query.stale) or (has_ended and not is_amended) else 0
