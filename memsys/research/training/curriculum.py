"""The replays that fusion weights are fitted on. They must suit small and large stores, notes and chats."""

import random
from collections.abc import Iterator
from dataclasses import replace

from memsys.harness.cases.distractors import distractors
from memsys.harness.cases.formats.steps import parse_stories
from memsys.harness.cases.formats.tables import read_rows
from memsys.harness.cases.model import Story
from memsys.harness.cases.sets.built_in import BUILT_IN
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.replay.player import Replay

# Every so many stories are played once more, among this many distractors.
_PADDINGS, _SMALL_PADDINGS = {9: 150, 17: 1000}, {9: 150}
_TINY_SIZES, _UNANSWERABLE_PER_TINY = (1, 3), 3
_SHORT_CHATS, _UNANSWERABLE_PER_CHAT = 5, 5


def curriculum(*, small: bool) -> list[Replay]:
    """The small one is for another embedding model, which must embed everything anew."""
    stories, chats = training_stories(), load_dataset("locomo").select("train").stories
    if small:
        stories, chats = stories[::3], chats[:2]
    plain = [*stories, *chats, *(short for chat in chats for short in _short_chats(chat))]
    tiny = [_tiny(story, size) for story in stories for size in _TINY_SIZES]
    return [Replay(story, up_to="answers") for story in (*plain, *tiny)] + [
        Replay(story, distractors(count, seed=0), up_to="answers")
        for every, count in (_SMALL_PADDINGS if small else _PADDINGS).items()
        for story in stories[::every]
    ]


def training_stories() -> tuple[Story, ...]:
    """The train split, with the extra queries that were written for it."""
    files = (BUILT_IN / "stories" / "train.jsonl", BUILT_IN / "examples" / "queries.jsonl")
    return parse_stories([row for file in files for row in read_rows(file)], "training stories")


def _tiny(story: Story, size: int) -> Story:
    """A new user's store: a few of a story's memories, the queries that they answer, and some that they do not."""
    generator = random.Random(f"{story.name} {size}")
    queries = [step for step in story.steps if step.op == "query"]
    wanted = {id for query in queries for id in query.relevant}
    writes = [step for step in story.steps if step.op == "write" and step.label == "keep" and step.id in wanted]
    ids = {step.id for step in generator.sample(writes, min(size, len(writes)))}
    answered = [query.id for query in queries if query.relevant and ids.issuperset(query.relevant)]
    others = [query.id for query in queries if ids.isdisjoint((*query.relevant, *query.allowed, *query.stale))]
    asked = {*answered[: size + 1], *generator.sample(others, min(_UNANSWERABLE_PER_TINY, len(others)))}
    unlisted = dict.fromkeys(("allowed", "stale", "conflicting"), ())
    steps = (
        step.model_copy(update=unlisted | {"relevant": tuple(id for id in step.relevant if id in ids)})
        for step in story.steps
        if step.id in ids | asked
    )
    return replace(story, steps=tuple(steps))


def _short_chats(chat: Story) -> Iterator[Story]:
    """Single sessions, with the questions that they answer and a few whose answer lies in other sessions."""
    sessions = list(dict.fromkeys(step.session for step in chat.steps if step.session))
    queries = [step for step in chat.steps if step.op == "query"]
    for number, session in enumerate(sessions[:: len(sessions) // _SHORT_CHATS][:_SHORT_CHATS]):
        turns = [step for step in chat.steps if step.session == session]
        ids = {turn.id for turn in turns}
        answered = [query for query in queries if ids.issuperset(query.relevant)]
        elsewhere = [query.model_copy(update={"relevant": ()}) for query in queries if ids.isdisjoint(query.relevant)]
        unanswered = elsewhere[number :: len(elsewhere) // _UNANSWERABLE_PER_CHAT]
        yield replace(chat, steps=(*turns, *answered, *unanswered))
