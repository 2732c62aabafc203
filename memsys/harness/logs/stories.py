"""Deal a log's conversations into stories of bounded size, and those into splits."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from memsys.harness.cases.model import Split, Step, Story
from memsys.harness.logs.message import Message
from memsys.text.tokens import language

Key = TypeVar("Key")
Item = TypeVar("Item")
Messages = list[Message]

# Replay and drafting take more than linear time within a story.
MAX_MESSAGES = 200
_FEW_MESSAGES, _STORIES, _USERS_FOR_SPLITS = 20, 10, 5
_SHARES: dict[Split, float] = {"train": 0.6, "dev": 0.2, "test": 0.2}
_START = datetime(2026, 1, 1, 9, tzinfo=UTC)


def stories_from(messages: Sequence[Message]) -> list[Story]:
    """Users and sessions get numbers in place of their names, which may be addresses or titles."""
    users = _grouped(messages, lambda message: message.user)
    names = {user: f"user-{number}" for number, user in enumerate(users, 1)}
    total = len(messages)
    size = min(MAX_MESSAGES, max(total // _STORIES, min(_FEW_MESSAGES, total // 5)))
    longest = min(MAX_MESSAGES, max(total // 5, 2))
    parts = [part for own in users.values() for part in _packed(_sessions(own, longest), size)]
    # One person's text in two splits would flatter tuning, but a few people cannot fill three.
    groups = _grouped(enumerate(parts), lambda one: one[1][0].user if len(users) >= _USERS_FOR_SPLITS else one[0])
    dealt = _dealt([[part for _, part in group] for group in groups.values()])
    packed = [(split, story) for split, own in dealt.items() for story in _packed(own, size)]
    return [_story(f"log-{number}", split, own, names) for number, (split, own) in enumerate(packed, 1)]


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _sessions(messages: Messages, longest: int) -> Iterator[Messages]:
    for session in _grouped(messages, lambda message: message.session).values():
        yield from (session[start : start + longest] for start in range(0, len(session), longest))


def _packed(parts: Iterable[Messages], size: int) -> list[Messages]:
    packs: list[Messages] = []
    for part in parts:
        if not packs or len(packs[-1]) + len(part) > size:
            packs.append([])
        packs[-1] += part
    return packs


def _dealt(groups: Sequence[list[Messages]]) -> dict[Split, list[Messages]]:
    """The largest group first, each to the split that has least of its share."""
    dealt: dict[Split, list[Messages]] = {split: [] for split in _SHARES}
    filled = dict.fromkeys(_SHARES, 0.0)
    for group in sorted(groups, key=lambda group: -sum(map(len, group))):
        split = min(filled, key=filled.__getitem__)
        dealt[split] += group
        filled[split] += sum(map(len, group)) / _SHARES[split]
    return dealt


def _story(name: str, split: Split, messages: Messages, users: dict[str, str]) -> Story:
    timed = sorted(_timed(messages), key=lambda pair: pair[0])
    sessions = {key: f"s{n}" for n, key in enumerate(dict.fromkeys(one.conversation for _, one in timed), 1)}
    languages = {
        user: _language([one for _, one in own]) for user, own in _grouped(timed, lambda one: one[1].user).items()
    }
    steps = (
        Step(
            case=name,
            op="write",
            at=at,
            user=users[message.user],
            session=sessions[message.conversation],
            id=f"m{number}",
            text=message.text,
            type="turn",
            source="user" if message.role == "user" else "agent",
            # Or a system that keeps turns for a month would be right to lose what a later query wants.
            expires=(timed[-1][0] + timedelta(days=365)).replace(microsecond=0),
            label="unknown",
            consent=message.is_sensitive,
            split=split,
            lang=languages[message.user],
        )
        for number, (at, message) in enumerate(timed, 1)
    )
    return Story(name, tuple(steps))


def _timed(messages: Messages) -> Iterator[tuple[datetime, Message]]:
    """A message with no time follows the one before it. A session with none follows the others by a day."""
    latest = max((message.at for message in messages if message.at), default=_START)
    for session in _grouped(messages, lambda message: message.conversation).values():
        if not (at := next((message.at for message in session if message.at), None)):
            at = latest = latest + timedelta(days=1)
        for message in session:
            yield (at := message.at or at), message


def _language(messages: Messages) -> str:
    """By the person's own words if there are any. The start of a message tells, and pasted code comes later."""
    own = [message for message in messages if message.role == "user"] or messages
    return Counter(language(message.text[:200]) for message in own).most_common(1)[0][0]


def a_second_apart(story: Story) -> Story:
    """So that the order of steps outlives a sort in a spreadsheet."""
    steps: list[Step] = []
    for step in story.steps:
        at = step.at.replace(microsecond=0)
        steps.append(step.model_copy(update={"at": max(at, steps[-1].at + timedelta(seconds=1)) if steps else at}))
    return replace(story, steps=tuple(steps))
