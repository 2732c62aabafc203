"""Pages and histories read only what they show, and show what reading everything would."""

import random
from dataclasses import replace

import pytest
from helpers import day, plain_records, sqlite_steps

from memsys import NotFoundError
from memsys.core import versions
from memsys.serve.http.listing import Listings, listed
from memsys.serve.http.shapes import Browse

VIEWS = {"current": ("active",), "past": ("expired", "superseded", "corrected"), "withdrawn": ("withdrawn",)}


def tangled(scope, seed):
    """Records with every kind of link, to each other and to one that is gone."""
    draw, records = random.Random(seed), plain_records(scope, 30)
    ids = [*(one.id for one in records), "gone"]

    def sometimes(value, otherwise=None):
        return value if draw.random() < 0.25 else otherwise

    return [
        replace(
            one,
            scope=replace(scope, project=draw.choice([None, None, "shop", "farm"])),
            created=day(draw.randrange(9)),
            state=sometimes(draw.choice(["superseded", "corrected", "quarantined"]), "active"),
            valid_until=sometimes(day(draw.randrange(10, 20))),
            withdrawn_until=sometimes(sometimes(day(9000))),
            repeats=sometimes(draw.choice([*ids[:10], "gone"])) if place >= 10 else None,
            **{name: sometimes(draw.choice(ids)) for name in ("replaced_by", "maybe_replaced_by", "corrects")},
            **{name: sometimes(tuple(draw.sample(ids, 3)), ()) for name in ("conflicts_with", "overrides")},
            amended=sometimes(True, False),
        )
        for place, one in enumerate(records)
    ]


def add(memory, scope, records):
    with memory.store.writing(scope.owner, "import"):
        memory.store.insert(scope.owner, records)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_memories_are_as_they_are_among_all(store, me, seed):
    add(store, me, records := tangled(me, seed))
    for scope in (me, replace(me, project="shop")):
        every = store.memories(scope)
        for record in records:
            assert store.memories_with_ids([record.id], scope) == [one for one in every if one.id == record.id]
            if scope.reaches(record.scope):
                assert store.history(record.id, scope) == versions.history(every, record.id, scope)
            else:
                with pytest.raises(NotFoundError):
                    store.history(record.id, scope)


@pytest.mark.parametrize("seed", range(3))
def test_pages_make_up_their_view_as_time_passes_either_way(store, me, seed):
    add(store, me, tangled(me, seed))
    listings, every = Listings(store), {one.id: one for one in reversed(store.memories(me))}
    corrected = {one.corrects for one in every.values()}
    for at in (day(9), day(15), day(30), day(12)):
        for view, standings in VIEWS.items():
            held = [one for one in every.values() if one.standing(at) in standings]
            held = [one for one in held if view != "withdrawn" or one.id not in corrected]
            pages = [listings.page(Browse(view=view, offset=start, limit=4), me, at) for start in range(0, 30, 4)]
            assert [one for page in pages for one in page.memories] == listed(held, every, at)
            assert {(page.total, page.counts[view]) for page in pages} == {(len(held), len(held))}


def test_a_page_and_a_history_take_no_more_work_in_a_larger_store(fast, me):
    listings, records, work = Listings(fast), plain_records(me, 1000), []
    for more in (records[:100], records[100:]):
        add(fast, me, more)
        assert listings.page(Browse(), me, day(0)).memories[0].id == more[-1].id
        page = sqlite_steps(fast, lambda: listings.page(Browse(offset=20), me, day(0)))
        work.append((page, sqlite_steps(fast, lambda: fast.history("m7", replace(me, project="shop")))))
    assert work[0] == pytest.approx(work[1], rel=0.05)
