"""Draft which earlier message a user's message needed.

The evidence is what the logged reply added to it, which no system sees when it is asked.
No model of the engine is used, so the labels do not favour it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from memsys.core.records import Floats, Mask
from memsys.harness.cases.model import Step, Story
from memsys.text.bm25 import KeywordIndex
from memsys.text.tokens import term_rarity, terms, words

DRAFTED = {"labels": "model-labelled"}

_LONGEST_QUERY = 120
# This many messages of a session are still in the assistant's view, so no memory is needed for them.
_IN_VIEW = 20
_RARE = 0.3
# A score of 1 is about one rare word that no other message has. Chosen on LoCoMo's and `chats`' train splits.
_FROM_REPLY, _FROM_QUESTION, _LEAD, _QUESTION_WEIGHT = 0.3, 0.1, 0.3, 0.5
_SHOWN, _SHOWN_CHARS = 3, 200


class Evidence:
    def __init__(self, texts: Sequence[str]) -> None:
        self._index = KeywordIndex(k1=1.2, b=0.75)
        for text in texts:
            self._index.add(terms(text))

    def sources(self, question: str, reply: str, candidates: Mask, in_view: Collection[str] = ()) -> list[int]:
        """The text that the reply drew on, then the next likeliest. Empty unless one stands out."""
        asked = term_rarity(question)
        added = {
            term: rarity for term, rarity in term_rarity(reply).items() if term not in asked and term not in in_view
        }
        by_question, by_reply = self._scores(asked, candidates), self._scores(added, candidates)
        scores = by_reply + _QUESTION_WEIGHT * by_question
        best, *others = (int(place) for place in np.argsort(-scores, kind="stable")[:_SHOWN])
        lead = scores[best] - (scores[others[0]] if others else 0)
        # With nothing of the question, a word shared with the reply is mostly chance.
        if by_reply[best] < _FROM_REPLY or by_question[best] < _FROM_QUESTION or lead < _LEAD:
            return []
        return [best, *(place for place in others if scores[place])]

    def _scores(self, rarities: dict[str, float], candidates: Mask) -> Floats:
        weights = {term: rarity for term, rarity in rarities.items() if rarity > _RARE}
        scores = self._index.scores(self._index.match(weights, candidates), weights)
        return scores / math.log(max(int(candidates.sum()), 1) + 1)


def with_drafts(story: Story) -> tuple[Story, dict[str, str]]:
    """A query goes before the message that it repeats. Also gives, by its id, the texts that a person should check."""
    said = story.steps
    evidence, steps, notes = Evidence([step.text for step in said]), [], {}
    held, sessions = [set(terms(step.text)) for step in said], defaultdict[str | None, list[int]](list)
    for place, step in enumerate(said):
        sessions[step.session].append(place)
    replies = {
        asked: then
        for session in sessions.values()
        for asked, then in pairwise(session)
        if (said[asked].source, said[then].source) == ("user", "agent")
    }
    for place, step in enumerate(said):
        if place in replies and len(words(step.text)) <= _LONGEST_QUERY:
            in_view = [n for n in sessions[step.session] if n < place][-_IN_VIEW:]
            candidates = np.array([(one.user, one.source) == (step.user, "user") for one in said])
            candidates[place:] = candidates[in_view] = False
            known = set[str]().union(*(held[n] for n in in_view))
            if found := evidence.sources(step.text, said[replies[place]].text, candidates, known):
                # The reply to the source may well say it again.
                echo = [replies[found[0]]] if replies.get(found[0], place) < place else []
                steps.append(query := _query(step, said[found[0]], [said[n] for n in (*echo, *in_view)]))
                notes[query.id] = "\n".join(f"{said[n].id}: {_shortened(said[n].text)}" for n in found)
        steps.append(step)
    return replace(story, steps=tuple(steps)), notes


def _query(message: Step, source: Step, allowed: Sequence[Step]) -> Step:
    return Step(
        **message.model_dump(include={"case", "at", "user", "session", "text", "split", "lang"}),
        op="query",
        id=f"q{message.id.removeprefix('m')}",
        relevant=(source.id,),
        allowed=tuple(dict.fromkeys(step.id for step in allowed)),
        extra=DRAFTED,
    )


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN_CHARS else f"{line[:_SHOWN_CHARS]}…"
