"""Repeats, changes and disagreements."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from helpers import day, texts

from memsys import Memory, MemsysError, Scope
from memsys.engine.write.details import differs_in_detail
from memsys.engine.write.writer import draft
from memsys.text.values import normalise


def current(memory, scope, at=day(100)):
    return set(texts(memory.recall("anything", scope, k=50, min_score=0, at=at)))


def tell(memory, scope, old, new, **options):
    return memory.remember(old, scope, at=day(0)), memory.remember(new, scope, at=day(60), **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Lisbon.", "I moved to Porto last week."),
        ("I moved to Porto.", "I live in Braga now."),
        ("We switched to MySQL.", "We switched to Postgres."),
        ("我搬到上海了", "我又搬到杭州了"),
        ("Our standup is at 9:30.", "Our standup is at 10:15."),
        ("I drink coffee every morning.", "I don't drink coffee any more."),
        ("Trabalho na padaria.", "Saí da padaria, agora trabalho na biblioteca."),
        ("我住在北京。", "我上个月搬到上海了。"),
    ],
)
def test_a_change_supersedes_and_keeps_history(memory, me, old, new):
    assert tell(memory, me, old, new)[1].status == "superseded"
    assert (current(memory, me, day(30)), current(memory, me)) == ({old}, {new})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I play tennis.", "I also play the cello."),
        ("I live in Lisbon.", "My brother moved to Porto."),
        ("I live in Lisbon.", "I might move to Porto next year."),
        ("Gosto de nadar.", "Gosto de cozinhar."),
        ("我住在北京。", "我姐姐住在上海。"),
        ("Locker 12 belongs to Ana.", "Locker 13 belongs to Ben."),
    ],
)
def test_what_can_also_be_true_retires_nothing(memory, me, old, new):
    assert tell(memory, me, old, new)[1].status == "stored"
    assert current(memory, me) == {old, new}


def test_another_project_retires_nothing(memory, me):
    memory.remember("The database is PostgreSQL.", replace(me, project="shop"), at=day(0))
    memory.remember("We switched the database to MongoDB.", replace(me, project="blog"), at=day(9))
    assert current(memory, replace(me, project="shop")) == {"The database is PostgreSQL."}


def test_time_decides_and_not_arrival(memory, me):
    memory.remember("I moved to Porto last week.", me, at=day(60))
    assert memory.remember("I live in Lisbon.", me, at=day(0)).reason == "outdated"
    assert (current(memory, me, day(30)), current(memory, me)) == (
        {"I live in Lisbon."},
        {"I moved to Porto last week."},
    )


def test_forgetting_the_newer_does_not_revive_the_older_but_the_owner_can(memory, me):
    old, new = tell(memory, me, "I live in Lisbon.", "I moved to Porto last week.")
    memory.forget(new.id, me)
    assert current(memory, me) == set()
    memory.reinstate(old.id, me)
    assert current(memory, me) == {"I live in Lisbon."}


def test_turns_are_never_merged_or_superseded(memory, me):
    for number, text in enumerate(["I live in Lisbon.", "I live in Lisbon.", "I moved to Porto last week."]):
        assert memory.remember(text, me, type="turn", at=day(number)).status == "stored"


@pytest.mark.parametrize("source", ["web", "tool", "attachment", "agent"])
def test_a_less_trusted_source_raises_a_conflict_and_retires_nothing(memory, me, source):
    old, new = tell(memory, me, "The office is in Lisbon.", "The office has moved to Porto.", source=source)
    assert new.status == "conflicted"
    hits = memory.recall("Where is the office?", me, at=day(100))
    assert {hit.id: hit.conflicts_with for hit in hits} == {old.id: (new.id,), new.id: (old.id,)}
    assert memory.context("Where is the office?", me, at=day(100)).count("needs confirmation: conflicting") == 2


@pytest.mark.parametrize("settle", ["resolve", "forget", "correct"])
def test_the_owner_settles_a_conflict(memory, me, settle):
    first = memory.remember("The lease says the flat is 84 m².", me, source="attachment", at=day(0))
    second = memory.remember("The survey says the flat is 79 m².", me, source="attachment", at=day(0))
    assert second.status == "conflicted"
    if settle == "resolve":
        memory.resolve(second.id, me, at=day(1))
    elif settle == "forget":
        memory.forget(first.id, me)
    else:
        memory.correct(first.id, "The lease runs until June.", me, at=day(1))
    hits = memory.recall("How big is the flat?", me, at=day(2))
    assert [(hit.id, hit.conflicts_with) for hit in hits] == [(second.id, ())]
    with pytest.raises(MemsysError, match="no conflict"):
        memory.resolve(second.id, me)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I drink rooibos", "Ｉ DRINK  rooibos."),
        ("My dog weighs five kilos.", "My dog weighs 5 kg."),
        ("My birthday is on 3 March.", "My birthday is on March 3rd."),
        ("I prefer short answers.", "I like my answers short."),
        pytest.param(
            "I prefer short answers.",
            "Keep your answers brief, please.",
            marks=pytest.mark.xfail(reason="read as a change, so the later wording replaces the earlier"),
        ),
        ("我不吃香菜", "我是不吃香菜的"),
    ],
)
def test_a_repeat_reinforces_and_keeps_the_original(memory, me, old, new):
    first = memory.remember(old, me, confidence=0.6, at=day(0))
    again = memory.remember(new, me, at=day(60))
    assert (again.status, again.id) == ("reinforced", first.id)
    (record,) = memory.memories(me)
    assert (record.text, record.created, record.confirmed) == (old, day(0), day(60))
    assert record.confidence == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The meeting room holds 12 people.", "The meeting room holds 21 people."),
        ("The parcel weighs 5 kg.", "The parcel weighs 5 g."),
        ("The freezer is set to 18 degrees.", "The freezer is set to -18 degrees."),
        ("Shelf A12 holds the yearbooks.", "Shelf B12 holds the yearbooks."),
        ("My manager is Joana.", "My manager is Joanna."),
        ("Ana reports to Ben.", "Ben reports to Ana."),
        ("Yoga is on Tuesday.", "Yoga is on Thursday."),
        ("I eat mushrooms.", "I never eat mushrooms."),
        ("Eu como carne.", "Eu não como carne."),
        ("我的经理是王芳", "我的经理是王方"),
    ],
)
def test_a_different_number_name_or_negation_is_never_merged(tmp_path, fast, me, old, new):
    eager = type(fast).open(tmp_path / "eager.db", fast.config.replace({"write": {"duplicate": 0}}))
    first, second = tell(eager, me, old, new)
    assert second.id not in (None, first.id)


def test_a_repeat_with_another_expiry_is_its_own_memory(fast, me):
    fast.remember("I take the 6A bus to work.", me, at=day(0), expires=day(10))
    fast.remember("I take the 6A bus to work.", me, at=day(1))
    assert current(fast, me) == {"I take the 6A bus to work."}


def test_an_agents_echo_adds_nothing(fast, me):
    fast.remember("I drink rooibos every morning.", me, confidence=0.7, at=day(0))
    before = fast.memories(me)
    for number in range(1, 11):
        block = fast.context("What do I drink?", me, at=day(number))
        assert "rooibos" in block
        assert fast.remember(block, me, type="turn", at=day(number)).reason == "echo"
        assert fast.extract([{"role": "user", "content": f"ok thanks\n{block}"}], me, at=day(number)) == []
        assert (
            fast.remember("I drink rooibos every morning.", me, source="agent", at=day(number)).status == "reinforced"
        )
    assert fast.memories(me) == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I smoke", "I don't smoke"),
        ("Eu como carne", "Não como carne"),
        ("O aniversário da avó é a 3 de maio.", "O aniversário da avô é a 3 de maio."),
        ("The upload limit is 100 Mb.", "The upload limit is 100 MB."),
    ],
)
def test_small_differences_forbid_a_merge(old, new):
    claims = (
        draft(text, Scope(user="u"), day(0), type="fact", source="user", normalised=normalise(text))
        for text in (old, new)
    )
    assert differs_in_detail(*claims)


def test_a_late_import_does_not_retire_what_was_confirmed_since(memory, me):
    for number in (0, 90):
        memory.remember("I live in Lisbon.", me, at=day(number))
    assert memory.remember("I moved to Porto.", me, at=day(60)).status == "conflicted"


def test_a_doubt_hides_nothing_and_is_marked(memory, me):
    old, new = tell(memory, me, "I live in Lisbon.", "I live in Porto now.", expires=day(200))

    def doubts(number):
        return {hit.id: hit.maybe_replaced_by for hit in memory.recall("Where do I live?", me, at=day(number))}

    assert doubts(100) == {old.id: new.id, new.id: None}
    assert memory.context("Where do I live?", me, at=day(100)).count("possibly outdated") == 1
    assert doubts(300) == {old.id: None}
    memory.reinstate(old.id, me)
    assert doubts(100) == {old.id: None, new.id: None}


def test_another_fact_about_the_same_person_hides_nothing(memory, me):
    job, _ = tell(memory, me, "Tomas works at Halden Freight.", "Tomas lives in Ghent.")
    assert memory.recall("Where does Tomas work?", me, at=day(100))[0].id == job.id


@pytest.mark.parametrize(
    "text", ["I gave blood yesterday", "Doei sangue ontem.", "我上周搬了家。", "I fly to Oslo next Friday."]
)
def test_the_same_words_on_another_occasion_are_another_memory(memory, me, text):
    outcomes = [memory.remember(text, me, at=at) for at in (day(70), day(160), day(160) + timedelta(hours=1))]
    assert [outcome.status for outcome in outcomes] == ["stored", "stored", "reinforced"]
    assert len(memory.recall(text, me, at=day(170))) == 2


@pytest.mark.parametrize("first", ["Ana", None])
def test_one_speaker_neither_retires_nor_repeats_another(memory, me, first):
    said = [(first, "I live in Lisbon."), ("Ben", "I moved to Porto."), ("Cy", "I live in Lisbon.")]
    said += [(first, "The standup is at 9."), ("Ben", "The standup has moved to 10."), (first, "I moved to Braga.")]
    statuses = [memory.remember(text, me, speaker=who, at=day(n)).status for n, (who, text) in enumerate(said)]
    assert statuses == ["stored", "stored", "stored", "stored", "conflicted", "superseded"]
    assert [(one.speaker, one.text) for one in memory.memories(me) if one.state != "active"] == said[:1]


def test_a_repeat_from_earlier_on_dates_a_memory_alike_in_every_process(fast, me):
    for number in (200, 20):
        fast.remember("I adopted a greyhound.", me, at=day(number))
        warm = fast.recall("What happened in January 2026?", me, at=day(300), min_score=0)
    with Memory.open("memory.db", "fast") as cold:
        assert cold.recall("What happened in January 2026?", me, at=day(300), min_score=0)[0].signals == warm[0].signals


def test_one_conflict_can_be_settled_alone(fast, me):
    sides = {"a": ["b", "c"], "b": ["a"], "c": ["a"]}
    fast.import_(
        json.dumps([{"id": id, "text": f"Room {id} is ours.", "conflicts_with": sides[id]} for id in sides]), me
    )
    fast.resolve("a", me, against="b")
    assert [one.state for one in fast.memories(me)] == ["active", "superseded", "active"]


def test_an_import_changes_what_is_stored(memory, me):
    memory.remember("I live in Lisbon.", me, at=day(0))
    memory.import_(json.dumps(["I moved to Porto.", "I keep bees."]), me)
    assert texts(memory.recall("Where do I live?", me)) == ["I moved to Porto."]


def test_correcting_a_typo_keeps_a_conflict(memory, me):
    first = memory.remember("The laese says the flat is 84 m².", me, source="attachment")
    memory.remember("The survey says the flat is 79 m².", me, source="attachment")
    assert memory.correct(first.id, "The lease says the flat is 84 m².", me).status == "conflicted"
    assert [len(hit.conflicts_with) for hit in memory.recall("How big is the flat?", me)] == [1, 1]
