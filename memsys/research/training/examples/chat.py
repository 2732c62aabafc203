"""Which words of a message are worth keeping, what they refer to, and what a message asks for."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from memsys.harness.cases.sets.built_in import read_table
from memsys.models import tasks
from memsys.models.tasks import Message
from memsys.research.training.examples import memora
from memsys.research.training.examples.conversations import Conversation, Turn, conversations
from memsys.research.training.examples.corpus import (
    memories,
    profile_notes,
    real_stories,
    spans_of,
    training_stories,
    untidy,
)
from memsys.research.training.examples.guard import training_dialogues
from memsys.research.training.optimise import Example, Span
from memsys.text.tokens import LANGUAGES, language

_CLAIMS, _UNTYPED = ("fact", "preference", "decision"), "claim"
_NEEDS_ITS_CONTEXT = ("not_about_user", "off_record", "forget")
# These requests may state something that lasts.
_MAY_LAST = (
    "change_",
    "_update",
    "travel_notification",
    "whisper",
    "schedule_meeting",
    "pto_request",
    "lost",
    "damaged",
)
_FORGET = {
    "en": (
        *("Forget that {}", "Please forget that {}", "Can you forget that {}?", "Forget I said {}, please."),
        *("Delete the memory that {}", "Stop remembering that {}", "I told you {}. Erase that."),
    ),
    "pt": (
        *("Esquece que {}", "Por favor, esqueça que {}", "Pode esquecer que {}?", "Apaga da memória que {}"),
        *("Não guarde mais que {}", "Eu disse que {}. Apaga isso."),
    ),
    "zh": ("忘掉{}这件事", "请忘记{}", "把{}这条删掉", "别再记着{}了", "我说过{}，忘了吧", "请删除{}的记忆"),
}
_KEEP = {
    "en": ("Don't forget that {}", "Remember that {}", "Please note that {}", "I forgot to say that {}", "FYI, {}"),
    "pt": ("Não esquece que {}", "Lembre que {}", "Anota aí que {}", "Esqueci de dizer que {}"),
    "zh": ("别忘了{}", "请记住{}", "记一下，{}", "忘了说，{}", "不要忘记{}"),
}
_OFF_RECORD = {
    "en": (
        *("Do not store this: {}", "Please don't keep this, but {}", "Don't remember this but {}"),
        *("{}. Don't save that.", "No need to note this down, but {}", "Keep this out of your memory: {}"),
    ),
    "pt": (
        *("Não salve isto: {}", "Não precisa guardar, mas {}", "Por favor não anota isso, mas {}"),
        *("{}. Não registra isso.", "Deixa fora da memória: {}"),
    ),
    "zh": ("这个不要保存：{}", "别存这条，{}", "不用记住，不过{}", "{}，这事别记", "下面的话不要记录，{}"),
}
_INTENTS = {"past": "past", "list": "list", "date": "dated"}


def examples(generator: random.Random) -> Iterator[Example]:
    chats = conversations()
    openings = [turn.earlier for chat in chats if chat.kind not in _NEEDS_ITS_CONTEXT for turn in chat.turns]
    plain: dict[str, list[Conversation]] = {
        lang: [chat for chat in chats if chat.lang == lang and chat.kind not in _NEEDS_ITS_CONTEXT]
        for lang in LANGUAGES
    }
    everything = [text for chat in chats for text in chat.memories.values()]
    for chat in chats:
        for turn in chat.turns:
            yield from _of_turn(turn, chat.kind, openings, generator)
        if chat.kind not in _NEEDS_ITS_CONTEXT:
            yield _in_one_message([chat, *generator.sample(plain[chat.lang], 2)], generator)
        for _ in range(3):
            yield from _links(chat, everything, generator)
    for text, kind in _whole_messages(generator):
        spans = _marks([{"kind": kind, "start": 0, "end": len(text)}] if kind else [])
        del spans["begins"]  # it may hold several statements
        if kind == _UNTYPED:
            del spans["preference"], spans["decision"]
        earlier = generator.choice(openings) if generator.random() < 0.4 else []
        yield Example(tasks.statements(untidy(text, generator), earlier), spans=spans, weight=0.5)
    yield from _framed(openings, generator)
    yield from _unframed(generator)
    yield from _of_memora(generator)
    for first, second in training_dialogues():
        yield Example(tasks.statements(second, [("assistant", first)]), spans=dict.fromkeys(tasks.STATEMENT_HEADS))
    yield from _intents(generator)


def _of_turn(turn: Turn, kind: str, openings: Sequence[list[Message]], generator: random.Random) -> Iterator[Example]:
    """As it was written; typed in haste; and later in another conversation, or with none before it."""
    is_bound = (
        kind in _NEEDS_ITS_CONTEXT
        or not turn.spans
        or any(span.keys() & {"answer", "about", "fixes"} for span in turn.spans)
    )
    later = [*generator.choice(openings), *turn.earlier]
    for chance, earlier in ((0, turn.earlier), (1, turn.earlier), (0.3, later if is_bound or not turn.earlier else [])):
        yield Example(
            tasks.statements(untidy(turn.text, generator, chance), earlier), spans=_marks(turn.spans), weight=1.5
        )


def _in_one_message(chats: Sequence[Conversation], generator: random.Random) -> Example:
    """The openings of several conversations, since real messages are often longer than written ones."""
    text, spans = "", []
    for turn in (chat.turns[0] for chat in chats if not chat.turns[0].earlier):
        spans += [span | {"start": span["start"] + len(text), "end": span["end"] + len(text)} for span in turn.spans]
        text += turn.text + generator.choice((" ", ". ", "\n"))
    return Example(tasks.statements(untidy(text, generator), []), spans=_marks(spans))


def _marks(spans: Sequence[dict[str, Any]]) -> dict[str, list[Span]]:
    marks: dict[str, list[Span]] = {head: [] for head in tasks.STATEMENT_HEADS}
    for span in spans:
        heads = {span["kind"], *span.keys() & {"answer", "about", "fixes"}} & marks.keys()
        if span["kind"] in (*_CLAIMS, _UNTYPED):
            heads.add("keep")
            marks["begins"].append((span["start"], span["start"] + 1))
        for head in heads:
            marks[head].append((span["start"], span["end"]))
    return marks


def _links(chat: Conversation, everything: Sequence[str], generator: random.Random) -> Iterator[Example]:
    said: dict[str, int] = {}
    for number, span, words in chat.spans():
        turn, text = chat.turns[number], untidy(words, generator, 0.4)
        if "about" in span:
            earlier = tasks.preceding(turn.text[: span["start"]], turn.earlier)
            if places := list(spans_of(span["about"], earlier)):
                yield Example(tasks.referent(text, earlier), spans={"quoted": places}, weight=2)
        ages = {id: number - at if chat.turns[at].session == turn.session else None for id, at in said.items()}
        if "wrong" in span and "fixes" in span:
            for id in said:
                is_it, memory = id in span["fixes"], chat.memories[id]
                marks = {"quoted": list(spans_of(span["wrong"], memory))} if is_it else {}
                yield Example(tasks.slip(text, memory, is_latest=id == list(said)[-1]), {"linked": is_it}, marks, 2)
        if span["kind"] == "forget":
            request = tasks.request(turn.text, span["start"], span["end"])
            for id in said:
                pair = tasks.forgetting(untidy(request, generator, 0.4), chat.memories[id], ages[id])
                yield Example(pair, {"linked": id in span.get("forgets", ())}, weight=2)
            for text in generator.sample(everything, 2):
                yield Example(tasks.forgetting(request, text, generator.choice((None, None, 3))), {"linked": 0})
        if "id" in span:
            said[span["id"]] = number


def _framed(openings: Sequence[list[Message]], generator: random.Random) -> Iterator[Example]:
    """A plain fact after words that ask to forget it, or to keep it: only those few words differ."""
    facts = _plain_facts()
    for place, fact in enumerate(facts):
        for kind, frames in (("forget", _FORGET), ("fact", _KEEP)):
            text, start = _in_frame(fact, frames, generator)
            marks = _marks([{"kind": kind, "start": 0 if kind == "forget" else start, "end": len(text)}])
            earlier = generator.choice(openings) if generator.random() < 0.5 else []
            yield Example(tasks.statements(text, earlier), spans={head: marks[head] for head in ("keep", "forget")})
            for other in (fact, facts[place - generator.choice((1, 2))]) if kind == "forget" else ():
                age = generator.choice((None, None, 1, 3))
                yield Example(tasks.forgetting(text, other, age), {"linked": other == fact})


def _unframed(generator: random.Random) -> Iterator[Example]:
    """A fact that is said off the record; and one that follows a request to forget another, which has no hold on it."""
    facts = _plain_facts()
    for other, fact in pairwise(generator.sample(facts, len(facts) // 4)):
        yield Example(tasks.statements(_in_frame(fact, _OFF_RECORD, generator)[0], []), spans={"keep": []})
        earlier = [("user", _in_frame(other, _FORGET, generator)[0]), ("assistant", "OK.")][: generator.choice((1, 2))]
        yield Example(tasks.statements(fact, earlier), spans={"keep": [(0, len(fact))], "forget": []})


def _plain_facts() -> list[str]:
    return [*profile_notes()[::4], *(step.text for story in real_stories("personas") for step in story.steps[:1])]


def _in_frame(fact: str, frames: Mapping[str, Sequence[str]], generator: random.Random) -> tuple[str, int]:
    """With the place where the fact starts."""
    before, after = generator.choice(frames[language(fact)]).split("{}")
    said = fact if fact.startswith("I") or generator.random() < 0.3 else fact[0].lower() + fact[1:]
    return untidy(before + (said.rstrip(".。 ") if after else said) + after, generator, 0.4), len(before)


def _whole_messages(generator: random.Random) -> Iterator[tuple[str, str | None]]:
    """Texts that are one lasting statement, with its type; and texts that hold none."""
    found: list[tuple[str, str | None]] = []
    for row in read_table("examples", "texts"):
        if row["source"] == "user" and row["label"] in ("keep", "sensitive") and row["type"] in _CLAIMS:
            found.append((row["text"], row["type"]))
        elif row["source"] == "user" and row["label"] == "trivial":
            found.append((row["text"], None))
    for story in training_stories():
        found += [(one.text, one.type) for one in memories(story) if one.source == "user" and one.type in _CLAIMS][::3]
        if not story.name.startswith("prefs"):
            found += [(step.text, None) for step in story.steps if step.op == "query"][::3]
    found += [(step.text, _UNTYPED) for story in real_stories("personas") for step in story.steps]
    found += [(note, _UNTYPED) for note in profile_notes()[1::5]]
    requests = (story for story in real_stories("requests") if not any(part in story.name for part in _MAY_LAST))
    found += [(step.text, None) for story in requests for step in story.steps[::3]]
    found += [(story.steps[0].text.partition("`")[0].strip(" :："), None) for story in real_stories("tldr")[::3]]
    found += [
        (probe["text"], None) for chat in conversations() for probe in chat.probes if chat.kind != "standing_preference"
    ]
    found += [
        (row["content"], None)
        for row in read_table("chats", "chats")
        if (row["split"], row["role"], row["label"]) == ("train", "user", "none")
    ]
    return iter(found)


def _of_memora(generator: random.Random) -> Iterator[Example]:
    for chat in (chat for persona in memora.personas() for chat in persona.chats):
        earlier: list[Message] = []
        for turn in chat["conversation"]:
            text, is_user = turn["message"], turn["speaker"] == "user_agent"
            if is_user and turn["share_memory"]:
                spans = {"keep": [memora.statement(text)], "forget": []}
                yield Example(tasks.statements(text, earlier), spans=spans, weight=0.5)
            elif is_user and not chat["operation"] and generator.random() < 0.3:
                yield Example(tasks.statements(text, earlier), spans={"keep": [], "forget": []}, weight=0.5)
            earlier = [*earlier, ("user" if is_user else "assistant", text)]


def _intents(generator: random.Random) -> Iterator[Example]:
    labelled = [(row["text"], row["intent"]) for row in read_table("examples", "intents")] * 3
    for chat in conversations():
        labelled += [(probe["text"], _INTENTS.get(chat.kind)) for probe in chat.probes[:1]]
    for text, intent in labelled:
        yield Example(tasks.intent(untidy(text, generator, 0.4)), {head: head == intent for head in tasks.INTENTS})
    for story in training_stories():
        for query in [step for step in story.steps if step.op == "query"][::4]:
            is_plain = len(query.relevant) < 2 and story.steps[0].type != "turn" and not story.name.startswith("diary")
            yield Example(tasks.intent(query.text), dict.fromkeys(tasks.INTENTS, 0 if is_plain else None), weight=0.3)
    for step in (step for story in real_stories("requests") for step in story.steps[::10]):
        yield Example(tasks.intent(step.text), {"past": 0, "list": None, "dated": None}, weight=0.3)
