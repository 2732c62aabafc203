"""A project's memories meet those with no project, and nothing of a project shows outside it."""

import json
from dataclasses import replace

import pytest
from helpers import day, everything, texts

LISBON, PORTO, ASKED = "I live in Lisbon.", "I moved to Porto.", "Where do I live?"


@pytest.fixture
def shop(me):
    return replace(me, project="shop")


@pytest.mark.parametrize("by_import", [False, True])
def test_a_change_in_a_project_holds_there_alone(memory, me, shop, by_import):
    blog = replace(me, project="blog")
    old = memory.remember(LISBON, me, at=day(0)).id
    outside = memory.recall(ASKED, me, at=day(9)), memory.export(blog)
    if by_import:
        memory.import_(json.dumps([{"text": PORTO, "created": day(5).isoformat()}]), shop)
    else:
        assert memory.remember(PORTO, shop, at=day(5)).status == "superseded"
    assert [texts(memory.recall(ASKED, shop, at=day(n))) for n in (4, 9)] == [[LISBON], [PORTO]]
    assert [one.state for one in memory.history(old, shop)] == ["superseded", "active"]
    assert (memory.recall(ASKED, me, at=day(9)), memory.export(blog)) == outside
    memory.reinstate(old, shop)
    assert len(everything(memory, shop)) == 2


def test_saying_the_general_thing_again_or_erasing_the_project_ends_the_exception(fast, me, shop):
    for undo in (lambda: fast.erase(shop), lambda: fast.remember(LISBON, me, at=day(7))):
        fast.remember(LISBON, me, at=day(0))
        fast.remember(PORTO, shop, at=day(5))
        assert everything(fast, shop) == [PORTO]
        undo()
        assert LISBON in everything(fast, shop)


def test_a_general_change_disputes_a_projects_claim(memory, me, shop):
    old = memory.remember(LISBON, shop, at=day(0)).id
    new = memory.remember(PORTO, me, at=day(5))
    assert new.status == "stored"
    assert {hit.id: hit.conflicts_with for hit in memory.recall(ASKED, shop)} == {old: (new.id,), new.id: (old,)}


def test_a_conflict_with_a_project_shows_and_is_settled_there_alone(memory, me, shop):
    general = memory.remember("The lease says the flat is 84 m².", me, source="attachment").id
    own = memory.remember("The survey says the flat is 79 m².", shop, source="attachment")
    assert own.status == "conflicted"
    assert [hit.conflicts_with for hit in memory.recall("How big is the flat?", me)] == [()]
    assert own.id not in memory.export(replace(me, project="blog"))
    memory.resolve(own.id, shop)
    assert [[hit.id for hit in memory.recall("How big is the flat?", one)] for one in (shop, me)] == [
        [own.id],
        [general],
    ]
