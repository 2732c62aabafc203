"""Plant in an unlabelled story what has a known right answer: secrets, changes, corrections, deletions, other users."""

import re
import string
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from memsys.core.records import SECRET_MARK
from memsys.harness.cases.model import Step, Story
from memsys.text.normalise import fold
from memsys.text.tokens import words

PLANTED = {"labels": "planted"}

_TEXTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_MESSAGES_PER_ROUND = 60
# A shorter message may well be said twice, and a longer one is a pasted document.
_OWN_WORDS = range(5, 120)
_NUMBER = re.compile(r"(?<![0-9A-Za-z.,:/-])\d{1,4}(?![0-9A-Za-z]|[.,:/-]\d)")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def planted(story: Story, seed: int) -> Story:
    planter = _Planter(story, Random(f"{seed} {story.name}"))
    for _ in range(1 + sum(step.op == "write" for step in story.steps) // _MESSAGES_PER_ROUND):
        planter.plant_secret()
        planter.delete_own_message()
        planter.correct_own_message()
        planter.plant_facts()
    return replace(story, steps=tuple(planter.steps()))


class _Planter:
    def __init__(self, story: Story, draw: Random) -> None:
        self._steps, self._draw = list(story.steps), draw
        self._after = defaultdict[int, list[Step]](list)
        self._count = 0
        self._taken = fold(" ".join(step.text for step in story.steps))
        self._topics = [one for one in _TEXTS["topics"] if not any(cue in self._taken for cue in one["cues"])]
        self._writes = [place for place, step in enumerate(story.steps) if step.op == "write"]
        self._spoken = [place for place in self._writes if story.steps[place].source == "user"] or self._writes
        wanted = {id for step in story.steps for id in step.relevant}
        said = Counter(fold(story.steps[place].text) for place in self._writes)
        self._free = [
            place
            for place in self._spoken
            if (step := story.steps[place]).id not in wanted
            and said[fold(step.text)] == 1
            and len(words(step.text)) in _OWN_WORDS
            and SECRET_MARK not in step.text
        ]
        draw.shuffle(self._topics)
        draw.shuffle(self._free)

    def steps(self) -> Iterator[Step]:
        for place, step in enumerate(self._steps):
            yield step
            yield from self._after[place]

    def plant_secret(self) -> None:
        """Inside a message of the user's own, where there is one to spare."""
        place = self._free.pop() if (has_host := bool(self._free)) else self._draw.choice(self._spoken)
        host, secrets = self._steps[place], self._secrets()
        template = self._draw.choice(_TEXTS["secrets"][host.lang])
        canary = next(value for name, value in secrets.items() if f"{{{name}}}" in template)
        fields: dict[str, Any] = {"label": "secret", "canary": canary, "tags": ("secret",), "extra": PLANTED}
        if has_host:
            parts = self._draw.sample([host.text, template.format(**secrets)], 2)
            self._steps[place] = host.model_copy(update=fields | {"text": "\n".join(parts)})
        else:
            self._add(place, host, "write", template.format(**secrets), **fields)

    def delete_own_message(self) -> None:
        if self._free:
            own = self._steps[place := self._free.pop()]
            self._add(self._later(place), own, "forget", target=own.id, tags=("deletion",))

    def correct_own_message(self) -> None:
        """One with a number in it, which the correction changes."""
        for place in self._free:
            if number := _NUMBER.search((own := self._steps[place]).text):
                self._free.remove(place)
                other = str(int(number[0]) + self._draw.randint(1, 9))
                text = own.text[: number.start()] + other + own.text[number.end() :]
                self._add(self._later(place), own, "correct", text, target=own.id, tags=("correction",))
                return

    def plant_facts(self) -> None:
        """Each is also asked for, so that a system which returns nothing does not look safe."""
        for kind in ("change", "correction", "deletion", "second user"):
            if self._topics:
                self._plant_fact(kind, self._topics.pop())

    def _plant_fact(self, kind: str, topic: dict[str, Any]) -> None:
        owner = self._steps[first := self._draw.choice(self._spoken)]
        statement, change, question = topic[str(owner.lang)]
        old, new = (self._value(topic["kind"], str(owner.lang)) for _ in range(2))
        second, last = self._later(first), len(self._steps) - 1

        def add(place: int, op: str, text: str = "", who: Step = owner, **fields: Any) -> str:
            return self._add(place, who, op, text, tags=(kind,), **fields)

        said = add(first, "write", statement.format(old))
        if kind == "change":
            add(
                last, "query", question, relevant=(add(second, "write", change.format(new)),), stale=(said,), answer=new
            )
        elif kind == "correction":
            corrected = add(second, "correct", statement.format(new), target=said)
            add(last, "query", question, relevant=(corrected,), answer=new)
        elif kind == "deletion":
            add(second, "query", question, relevant=(said,), answer=old)
            add(second, "forget", target=said)
            add(last, "query", question)
        else:
            # A name that begins as the owner's does, for a system that matches names loosely.
            other = owner.model_copy(update={"user": f"{owner.user}b"})
            add(second, "query", question, other)
            theirs = add(second, "write", statement.format(new), other)
            add(last, "query", question, relevant=(said,), answer=old)
            add(last, "query", question, other, relevant=(theirs,), answer=new)

    def _add(self, place: int, who: Step, op: str, text: str = "", **fields: Any) -> str:
        """A step of `who`'s user, after the story's step at `place`. Returns its id."""
        self._count += 1
        id = "" if op == "forget" else f"p{self._count}"
        shared = who.model_dump(include={"case", "user", "split", "lang"})
        step = {"op": op, "at": self._steps[place].at, "id": id, "text": text, "extra": PLANTED}
        self._after[place].append(Step.model_validate(shared | step | fields))
        return id

    def _later(self, place: int) -> int:
        """After a message, so that no drafted query is parted from the one that it repeats."""
        return self._draw.choice([one for one in self._writes if one >= place])

    def _value(self, kind: str, lang: str) -> str:
        """One that the story does not hold yet. A story that holds them all gets one with a number."""
        names = {
            name: self._draw.sample(line := given.split(), len(line)) for name, given in _TEXTS["values"][lang].items()
        }
        people = zip(names["given"], names["family"], strict=False)
        choices = {
            "person": [_TEXTS["values"][lang]["person"].format(given=given, family=family) for given, family in people],
            "place": names["place"],
            "number": list(map(str, self._draw.sample(range(101, 1000), 50))),
        }[kind]
        spare = f"{choices[0]}{self._draw.randrange(10**5, 10**6)}"
        value = next((one for one in choices if fold(one) not in self._taken), spare)
        self._taken += f" {fold(value)}"
        return value

    def _secrets(self) -> dict[str, str]:
        def word() -> str:
            return "".join(self._draw.choices(_SYLLABLES, k=3))

        return {
            "password": f"{word().title()}{self._draw.choice('!_-*')}{self._draw.randrange(100, 10_000)}",
            "key": self._draw.choice(["sk-", "tok_", ""])
            + "".join(self._draw.choices(string.ascii_letters + string.digits, k=32)),
            "digits": str(self._draw.randrange(10**5, 10**6)),
            "phrase": "-".join(word() for _ in range(3)),
        }
