"""The replays that fusion weights are fitted on. They must suit small and large stores, notes and chats."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from memsys.harness.cases.distractors import distractors
from memsys.harness.cases.model import Story
from memsys.harness.replay.player import Replay
from memsys.research.training.examples.corpus import is_held_out, written_stories

# Every so many stories are played once more, among this many distractors.
_PADDINGS, _SMALL_PADDINGS = {5: 150, 11: 1000}, {9: 150}
_TINY_SIZES, _UNANSWERABLE_PER_TINY = (1, 3), 3
_LISTS = ("relevant", "allowed", "stale", "conflicting")
_SHORT_CHATS, _UNANSWERABLE_PER_CHAT, _JOINED = 3, 5, 5


def curriculum(*, small: bool, reranked: bool) -> list[Replay]:
    """Of the training stories that the networks never saw. The small one is for another embedding model.

    Chats are few, so a stage that is not `reranked`, and thus asks no network for relevance, gets them all.
    """
    stories = [story for story in written_stories() if is_held_out(story.name) and not _is_chat(story)]
    stories = stories[:: 2 if small else 1]
    chats = [one for one in written_stories() if _is_chat(one) and (is_held_out(one.name) or not (small or reranked))]
    chats = list(map(_lasting, chats))
    english = [chat for chat in chats if chat.steps[0].lang == "en"]
    long = [_long_chat(english[start : start + _JOINED]) for start in range(0, len(english), _JOINED)]
    plain = [
        *stories,
        *chats,
        *long[: 1 if small else None],
        *(short for chat in chats for short in _short_chats(chat)),
    ]
    tiny = [_tiny(story, size) for story in stories for size in _TINY_SIZES]
    return [Replay(story, up_to="answers") for story in (*plain, *tiny)] + [
        Replay(story, distractors(count, seed=0), up_to="answers")
        for every, count in (_SMALL_PADDINGS if small else _PADDINGS).items()
        for story in stories[::every]
    ]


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
    unlisted = dict.fromkeys(_LISTS, ())
    steps = (
        step.model_copy(update=unlisted | {"relevant": tuple(id for id in step.relevant if id in ids)})
        for step in story.steps
        if step.id in ids | asked
    )
    return replace(story, steps=tuple(steps))


def _is_chat(story: Story) -> bool:
    return bool(story.steps[0].speaker and story.steps[0].consent and story.steps[0].session)


def _lasting(chat: Story) -> Story:
    """Turns would otherwise expire before they are asked for."""
    never = {"expires": datetime(2100, 1, 1, tzinfo=UTC)}
    return replace(chat, steps=tuple(step.model_copy(update=never) if step.is_memory else step for step in chat.steps))


def _long_chat(chats: Sequence[Story]) -> Story:
    """Several chats as one, between the first one's speakers, or the weights would be guessed for a long history."""
    steps, speakers = [], _speakers(chats[0])
    end = max(step.at for chat in chats for step in chat.steps)
    for number, chat in enumerate(chats):
        names = dict(zip(_speakers(chat), speakers, strict=False))
        for step in chat.steps:
            parts = re.split(rf"\b({'|'.join(map(re.escape, names))})\b", step.text)
            changes = {
                "case": chats[0].name,
                "id": f"{number}-{step.id}",
                "text": "".join(names.get(part, part) for part in parts),
                "speaker": names.get(step.speaker or ""),
                "session": step.session and f"{number}-{step.session}",
                **{name: tuple(f"{number}-{id}" for id in getattr(step, name)) for name in _LISTS},
                "at": end if step.op == "query" else step.at,
            }
            steps.append(step.model_copy(update=changes))
    return replace(chats[0], steps=tuple(sorted(steps, key=lambda step: (step.op == "query", step.at))))


def _speakers(chat: Story) -> list[str]:
    return list(dict.fromkeys(step.speaker for step in chat.steps if step.speaker))


def _short_chats(chat: Story) -> Iterator[Story]:
    """Single sessions, with the questions that they answer and a few whose answer lies in other sessions."""
    sessions = list(dict.fromkeys(step.session for step in chat.steps if step.session))
    queries = [step for step in chat.steps if step.op == "query"]
    for number, session in enumerate(sessions[:: len(sessions) // _SHORT_CHATS][:_SHORT_CHATS]):
        turns = [step for step in chat.steps if step.session == session]
        ids = {turn.id for turn in turns}
        answered = [query for query in queries if query.relevant and ids.issuperset(query.relevant)]
        elsewhere = [query for query in queries if ids.isdisjoint(query.relevant)]
        asked = [*answered, *elsewhere[number :: len(elsewhere) // _UNANSWERABLE_PER_CHAT]]
        within = ({name: tuple(filter(ids.__contains__, getattr(query, name))) for name in _LISTS} for query in asked)
        yield replace(
            chat, steps=(*turns, *(one.model_copy(update=own) for one, own in zip(asked, within, strict=True)))
        )
