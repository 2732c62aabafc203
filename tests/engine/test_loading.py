"""An index that is loaded from the store equals one that followed every write, whatever became of the analyses."""

import random
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import day, store_bytes, texts

from memsys import Config, Memory
from memsys.core.records import SENSITIVITIES, SOURCES, TYPES, key_of
from memsys.engine.index import mending
from memsys.engine.index.cache import IndexCache
from memsys.engine.index.owner import NO_ROW
from memsys.engine.lifecycle import forgetting
from memsys.engine.store import analyses
from memsys.engine.store.store import Store
from memsys.engine.write.writer import draft
from memsys.models.inference import Models
from memsys.text.bm25 import hashed
from memsys.text.tokens import terms
from memsys.text.values import normalise

TEXTS = [
    *("I keep bees.", "i keep  BEES", "Bees, bees and more bees", "We met yesterday. Did we?", "The pin is [secret]"),
    *("Ontem fui à reunião em Braga.", "我上周搬到了上海。", "!!!", "The hive stands by the wall. " * 120),
]


@cache
def vectors_of(text):
    return Models(Config.load("fast").models).embed([text])[0]


def new_record(generator, me, known):
    pick = generator.choice
    scope = replace(me, project=pick([None, "shop"]), session=pick([None, "a", "b"]))
    record = draft(
        text := pick(TEXTS), scope, day(pick(range(9))), type=pick(TYPES + ("turn",) * 4), source=pick(SOURCES)
    )
    claims = [one.id for one in known if one.type != "turn" and not one.repeats]
    links = pick([{}, {"repeats": pick(claims)}, {"overrides": (pick(claims),)}]) if claims else {}
    record = replace(record, **links) if record.type != "turn" else record
    return replace(record, normalised=normalise(text), speaker=pick([None, "Ana", "Li"]), utc_offset=pick([0, -36_000]))


def changed(generator, record, other):
    changes = [
        record.superseded_by(other.id, other.created),
        record.reinstated(),
        replace(record, state="quarantined", sensitivity=generator.choice(SENSITIVITIES)),
        replace(record, withdrawn_until=generator.choice([None, day(400_000)])),
        replace(record, confirmed=day(9), confidence=generator.random(), valid_until=day(7)),
        replace(record, conflicts_with=(other.id,), amended=True),
        replace(record, repeats=None),
        record if record.type == "turn" else replace(record, created=record.created - timedelta(1)),
    ]
    return generator.choice(changes)


def write_something(generator, store, me, embedder):
    known = store.records(me.owner)
    with store.writing(me.owner, "remember", embedder) as changes:
        if known and generator.random() < 0.15:
            forgetting.remove(store, me.owner, changes, forgetting.whole(store, me.owner, [generator.choice(known)]))
            return
        added = [new_record(generator, me, known) for _ in range(generator.randrange(4))]
        changes.added += [(record, vectors_of(record.text)) for record in added]
        changes.updated += [
            changed(generator, one, generator.choice(known)) for one in known if generator.random() < 0.1
        ]


def described(indexes, me):
    """All that a query can learn of each memory, free of the numbers that an index gives to rows and names."""
    with indexes.reading(me.owner) as index:
        ids, rows = list(index.row_of), np.array(list(index.row_of.values()), np.intp)
        id_of = {NO_ROW: None} | dict(zip(rows, ids, strict=True))
        names = {NO_ROW: None} | {number: name for name, number in index.speakers.items()}
        plain = ("type", "source", "sensitivity", "language", "question", "conflicted", "redacted", "dated", "amended")
        plain += ("day", "event_first", "event_last", "start", "end", "past_end", "confirmed", "confidence")
        weights = dict.fromkeys(terms(" ".join(TEXTS)), 1.0)
        scores = index.keywords.scores(index.keywords.match(weights, index.visible("shop", day(8))), weights)
        return {
            "records": [(index.get(id), {*index.wordings_of(id)}) for id in ids],
            "shown": index.at(rows),
            **{name: index.trait(name)[rows].tolist() for name in plain},
            **{name: [id_of[row] for row in index.trait(name)[rows]] for name in ("previous", "next")},
            "speakers": [names[number] for number in index.trait("speaker")[rows]],
            "sessions": index.session_sizes(index.trait("session")[rows]).tolist(),
            "visible": [index.visible(project, day(5))[rows].tolist() for project in (None, "shop")],
            "bm25": scores[rows].tolist(),
            "cosines": index.vectors.similarity(vectors_of(TEXTS[0])[0], rows).round(3).tolist(),
        }


def damage(generator, store, me):
    spoiled = {}
    for id, sound in store.analyses(me.owner).items():
        place = generator.randrange(len(sound.rstrip()))
        flipped = sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]
        spoiled[id] = generator.choice([sound, flipped, sound[:place], bytes(len(sound))])
    store.save_analyses(me.owner, spoiled)
    with store.db.transaction("write", key_of(me.owner)):
        store.db.execute("UPDATE memories SET analysis = NULL WHERE sequence IN (3, 9, 27)")


@pytest.mark.parametrize("seed", range(2))
def test_a_loaded_index_equals_one_that_followed_the_writes(location, me, seed, monkeypatch):
    monkeypatch.setattr("memsys.engine.store.database._BATCH_ROWS", 16)
    generator, config = random.Random(seed), Config.load("fast")
    with closing(Store.open(location)) as store:
        following = IndexCache(store, Models(config.models), config)
        for step in range(40):
            for _ in range(generator.choice([1, 1, 3])):
                write_something(generator, store, me, config.models.embedder)
            if step % 4 == 3:
                damage(generator, store, me)
            if store.owners():
                assert described(following, me) == described(IndexCache(store, None, config), me)
        assert len(store.records(me.owner)) > 30
        assert [fault for fault in store.db.faults(repair=False) if fault[0] == "deletions"] == []


def analysed_by_a_new_process(location, me, monkeypatch):
    with monkeypatch.context() as patched, Memory.open(location, "fast") as memory:
        patched.setattr(mending, "analyse", analyse := Mock(wraps=analyses.analyse))
        assert texts(memory.recall_by_keywords("bees", me)) == ["I keep bees."]
        return analyse.call_count


def test_a_text_is_analysed_once_and_again_when_the_rules_change(store, location, me, monkeypatch):
    store.remember("I keep bees.", me)
    store.import_('["I play the cello."]', me)
    assert analysed_by_a_new_process(location, me, monkeypatch) == 0
    store.backup("backup.bak")
    store.restore("backup.bak")
    assert analysed_by_a_new_process(location, me, monkeypatch) == 0
    monkeypatch.setattr(analyses, "_rules", lambda: 1)
    assert [analysed_by_a_new_process(location, me, monkeypatch) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("how", ["forget", "erase", "sweep"])
def test_no_hash_of_a_word_outlives_its_memory(store, location, me, how):
    id = store.remember("My parrot is called Plumvortex.", me, at=day(0), expires=day(1)).id
    trace = hashed(terms("Plumvortex")).astype("<i8").tobytes()
    made = store.store.analyses(me.owner)
    store.store.save_analyses(me.owner, made)
    assert trace in store_bytes(location)
    {"forget": lambda: store.forget(id, me), "erase": lambda: store.erase(me), "sweep": store.sweep}[how]()
    store.store.save_analyses(me.owner, made)  # as a process does that was still making them
    assert trace not in store_bytes(location)


def test_a_recall_from_a_cached_index_asks_the_store_once(store, me, monkeypatch):
    store.remember("I keep bees.", me)
    store.recall("bees", me)
    monkeypatch.setattr(store.store.db, "_execute", execute := Mock(wraps=store.store.db._execute))
    assert texts(store.recall("What animals do I keep?", me, min_score=0)) == ["I keep bees."]
    assert "bees" in store.context("Do I keep bees?", me, min_score=0)
    assert execute.call_count == 2
