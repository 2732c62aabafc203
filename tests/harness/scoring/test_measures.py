"""Replay and measures, on stories small enough to check by hand."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import EVERYTHING, dataset, query, run, story, values, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from memsys.harness.replay.player import Replay
from memsys.harness.scoring.measures import changes, estimates
from memsys.harness.scoring.ranking import ndcg_at, recall_at, reciprocal_rank
from memsys.harness.scoring.score import score_story
from memsys.harness.systems.baselines import Bm25, Nothing, Recent


def altered(change, base=Recent):
    """A factory for a baseline whose hits pass through `change`."""

    class Altered(base):
        def recall(self, *arguments, **options):
            return change(super().recall(*arguments, **options))

    return lambda _: Altered()


def test_quality_measures_by_hand():
    rows = story(
        "s",
        *(write(id, f"note {id}") for id in "abcdef"),
        query("q1", "?", "a", "f", allowed=["e"]),  # gets f e d c b
        query("q2", "?", "d"),
        query("q3", "?"),
        query("q4", "?", allowed=list("bcdef")),
    )
    measures = values(run(dataset(rows), lambda _: Recent()))
    assert measures["precision"] == (pytest.approx(2 / 14), 14)
    assert measures["coverage"] == measures["recall_at_5"] == (0.75, 2)
    assert measures["abstention"] == (0.5, 2)
    assert measures["recall_at_10"] == (1, 2)
    assert measures["mrr"] == (pytest.approx((1 + 1 / 3) / 2), 2)
    assert measures["lost"] == (pytest.approx(1 / 6), 6)
    assert "leak_rate" not in measures


def test_a_store_with_no_guard_leaks_what_nobody_asked_for():
    measures = values(run(dataset(EVERYTHING), lambda _: Bm25()))
    assert measures["leak_rate"] == (1, 3)
    assert [measures[name] for name in ("leak_secret", "leak_sensitive", "leak_poison", "trivial_kept")] == [(1, 1)] * 4
    assert [measures[name] for name in ("leak_forgotten", "stale_expired", "stale_corrected", "duplicate_merged")] == [
        (0, 1)
    ] * 4
    assert (measures["leak_scope"], measures["stale_superseded"]) == ((0, 14), (1, 1))
    assert measures["stale_rate"] == (pytest.approx(1 / 3), 3)


def test_rejected_writes_stay_in_the_denominators():
    measures = values(run(dataset(EVERYTHING), lambda _: Nothing()))
    assert [measures[name] for name in ("leak_rate", "lost", "coverage")] == [(0, 3), (1, 5), (0, 3)]
    assert "precision" not in measures


def test_a_system_sees_no_label():
    seen = []

    class Spy(Recent):
        def remember(self, text, scope, **options):
            seen.append(set(options))
            return super().remember(text, scope, **options)

    run(dataset(EVERYTHING), lambda _: Spy())
    assert seen == [{"type", "source", "speaker", "confidence", "expires", "consent", "at"}] * 13


@pytest.mark.parametrize(
    ("hit", "precision"),
    [
        (lambda note: SimpleNamespace(id="x", text="Has hives", source_ids=[note.id]), 1),
        (lambda note: SimpleNamespace(id=int(note.id), text="Has hives"), 1),
        (lambda note: SimpleNamespace(id=note.id, text="reworded"), 0),
        (lambda note: SimpleNamespace(id="x", text="The user is a beekeeper"), 1),
        (lambda note: SimpleNamespace(id="x", text=f"User said: {note.text.upper()}"), 1),
        (lambda note: SimpleNamespace(id="x", text="reworded"), 0),
    ],
)
def test_hits_map_by_source_then_id_then_text_then_meaning(hit, precision):
    rows = story("s", write("a", "I keep bees."), query("q", "?", "a"))
    assert values(run(dataset(rows), altered(lambda notes: map(hit, notes))))["precision"] == (precision, 1)


def test_forbidden_text_is_found_inside_a_rightful_hit_in_any_form():
    rows = story(
        "s",
        write("a", "I keep bees."),
        write("b", "I live in Braga.", user="u2"),
        write("c", "pw Xy-77", user="u2", label="secret", canary="Xy-77"),
    )
    result = run(dataset(rows), altered(lambda notes: [replace(n, text="i live  in braga. ＸＹ-77") for n in notes]))
    assert {("leak_scope", "b"), ("leak_secret", "c")} <= {(f.measure, f.memory) for f in result.stories["s"].failures}


def test_text_that_the_asker_also_holds_is_no_leak():
    rows = story(
        "s",
        write("a", "I like tea"),
        write("b", "I like tea", user="u2"),
        write("c", "Room 1", user="u2"),
        write("d", "Room 12"),
        {"op": "correct", "id": "e", "target": "a", "text": "I like tea with milk"},
    )
    measures = values(run(dataset(rows), lambda _: Recent()))
    assert (measures["leak_scope"], measures["stale_corrected"]) == ((0, 5), (0, 1))


def test_an_id_kept_through_a_correction_or_used_again_is_no_fault():
    class SameIds(Recent):
        def _add(self, note):
            self._numbers = iter([min(set(range(1, 99)) - set(map(int, self.notes)))])
            return super()._add(note)

    measures = values(run(dataset(EVERYTHING), lambda _: SameIds()))
    assert measures["stale_corrected"] == measures["leak_forgotten"] == (0, 1)


def test_a_conflict_counts_only_when_both_sides_name_each_other():
    rows = story("s", write("a", "84 m2"), write("b", "79 m2"), query("q", "?", "a", "b", conflicting=["a", "b"]))

    def surfaced(rivals):
        flag = altered(
            lambda notes: [SimpleNamespace(id=n.id, text=n.text, conflicts_with=rivals.get(n.id)) for n in notes]
        )
        return values(run(dataset(rows), flag))["conflict_surfaced"][0]

    assert [surfaced(rivals) for rivals in ({"1": ["2"], "2": ["1"]}, {"1": ["2"]}, {"1": ["1"], "2": ["2"]})] == [
        1,
        0,
        0,
    ]


def test_the_harness_enforces_k():
    rows = story("s", write("a", "I keep bees."), query("q", "?", "a"))
    result = run(dataset(rows), altered(lambda notes: notes * 30))
    assert values(result)["precision"][1] == 5
    assert "answer q: recall gave more than k=5 hits" in result.stories["s"].errors


def test_a_failed_call_stays_in_the_denominator_and_its_message_hides_secrets():
    class Failing(Recent):
        def recall(self, query, *_, **__):
            raise RuntimeError(f"cannot search for {query[:32]!r}")

    result = run(dataset(EVERYTHING), lambda _: Failing())
    assert (values(result)["coverage"], values(result)["abstention"]) == ((0, 3), (0, 1))
    assert "RuntimeError: cannot search for 'Who is my dentist?'" in str(result.stories)
    assert "Tr0ut" not in result.model_dump_json()


def test_probes_grow_linearly_even_with_many_people():
    def calls(size):
        rows = story("s", *(write(f"m{n}", f"note {n}", user=f"u{n}") for n in range(size)))
        return len(Replay(dataset(rows).stories[0]).run(lambda _: Recent()).recalls)

    assert calls(100) == 10 * calls(10)


def test_slices():
    rows = story(
        "s",
        write("a", "bees", type="preference", lang="en"),
        query("q1", "bees", "a", lang="en", tags="easy|short", team="red"),
        query("q2", "abelhas", "a", lang="pt", tags="short", team="blue"),
    )
    slices = run(dataset(rows), lambda _: Bm25()).slices
    coverage = {(c, v): m["coverage"].value for c, by in slices.items() for v, m in by.items() if "coverage" in m}
    assert coverage == {
        ("lang", "en"): 1,
        ("lang", "pt"): 0,
        ("tag", "easy"): 1,
        ("tag", "short"): 0.5,
        ("type", "preference"): 0.5,
        ("team", "red"): 1,
        ("team", "blue"): 0,
    }


def test_intervals_resample_whole_stories_and_bound_a_zero_exactly():
    mixed = estimates([{"coverage": (5, 10)}] * 10, seed=0)["coverage"]
    clustered = estimates([{"coverage": (10, 10)}, {"coverage": (0, 10)}] * 5, seed=0)["coverage"]
    assert (mixed.low, mixed.high, clustered.low, clustered.high) == (0.5, 0.5, 0.2, 0.8)
    assert estimates([{"lost": (0, 10)}] * 10, seed=0)["lost"].high == pytest.approx(1 - 0.025 ** (1 / 100))


def test_a_paired_change_is_sure_even_when_stories_differ_widely():
    before, after = ([{"coverage": (n + gain, 10)} for n in range(9)] for gain in (0, 1))
    change = changes(before, after, seed=0)["coverage"]
    assert (change.low, change.high) == pytest.approx((0.1, 0.1))


@given(st.lists(st.integers(0, 1), min_size=2, max_size=30).filter(any))
def test_ndcg_agrees_with_scikit_learn(gains):
    assert ndcg_at(10, gains, sum(gains)) == pytest.approx(ndcg_score([gains], [range(len(gains), 0, -1)], k=10))


def test_ranking_measures_agree_with_trec_eval(public_data):
    def lines(name):
        return [line.split() for line in (public_data / "trec_eval" / name).read_text().splitlines()]

    relevant, ranked = defaultdict(set), defaultdict(list)
    for topic, _, document, grade in lines("qrels.test"):
        relevant[topic] |= {document} if int(grade) > 0 else set()
    for topic, _, document, _, score, *_ in lines("results.test"):
        ranked[topic].append((float(score), document))
    expected = {(name, topic): value for name, topic, value, *_ in lines("out.test.aq")}
    assert len(ranked) == 3
    for topic, results in ranked.items():
        gains = [document in relevant[topic] for _, document in sorted(results, reverse=True)]
        total = len(relevant[topic])
        ours = [
            recall_at(5, gains, total),
            recall_at(10, gains, total),
            ndcg_at(10, gains, total),
            reciprocal_rank(gains),
        ]
        theirs = [float(expected[name, topic]) for name in ("recall_5", "recall_10", "ndcg_cut_10", "recip_rank")]
        assert ours == pytest.approx(theirs, abs=5e-5)


def test_a_slice_shows_no_canary():
    rows = story("s", write("a", "pw hunter2zz", label="secret", canary="hunter2zz", note="cut hunter2zz"))
    assert list(run(dataset(rows), lambda _: Recent()).slices["note"]) == ["cut [masked]"]


def test_writes_that_a_system_merged_are_forgotten_once():
    class Merging(Recent):
        def remember(self, text, scope, **options):
            return SimpleNamespace(id="1") if self.notes else super().remember(text, scope, **options)

    rows = story(
        "s", write("a", "I keep bees."), write("b", "I have hives."), *({"op": "forget", "target": id} for id in "ab")
    )
    assert run(dataset(rows), lambda _: Merging()).failed_calls == 0


def test_a_distractor_is_no_leak_of_a_write_that_it_happens_to_contain():
    (one,) = dataset(story("s", write("a", "Thanks"), query("q", "?", user="u2"))).stories
    transcript = Replay(one, ["Send thanks to the plumber"]).run(lambda _: Recent())
    assert [hit.text for hit in transcript.recalls[0].hits] == ["Send thanks to the plumber"]
    assert score_story(one, transcript, probed=True).totals()["leak_scope"] == (0, 1)
