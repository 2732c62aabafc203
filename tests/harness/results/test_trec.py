"""Another library gets a run's ranking measures from its TREC files."""

from pathlib import Path
from random import Random

import ir_measures
import pytest
from helpers import EVERYTHING, dataset, query, run, save, story, write
from ir_measures import RR, R, nDCG

import memsys
from memsys.cli import main
from memsys.harness.systems.baselines import Bm25, Recent

THEIRS = {"recall_at_5": R @ 5, "recall_at_10": R @ 10, "ndcg_at_10": nDCG @ 10, "mrr": RR}
WORDS = ("tea", "bees", "cat", "bus", "rain", "piano", "garden", "train")
AWKWARD = story(
    "a b/é 中",
    write("the tea", "I drink rooibos tea."),
    write("again", "I drink rooibos tea", label="duplicate", target="the tea"),
    write("the%20tea", "Green tea is bitter."),
    query("q 1", "rooibos tea", "again", "the%20tea"),
    query("q 2", "green tea", "the tea"),
    query("no hits", "zebra", "the tea"),
    query("no answer", "tea"),
)


def theirs(folder):
    qrels, ranked = ir_measures.read_trec_qrels(f"{folder}/qrels.trec"), ir_measures.read_trec_run(f"{folder}/run.trec")
    found = ir_measures.calc_aggregate(THEIRS.values(), qrels, ranked)
    return {name: found[measure] for name, measure in THEIRS.items()}


def ours(result):
    return {name: result.measures[name].value for name in THEIRS}


def test_ir_measures_gets_our_figures_with_few_and_many_relevant_memories():
    draw = Random(0)
    notes = [write(f"m{n}", f"Note {n}: {' '.join(draw.sample(WORDS, 3))}.") for n in range(20)]
    wanted = [draw.sample([note["id"] for note in notes], size) for size in range(1, 15)]
    queries = [query(f"q{n}", " ".join(draw.sample(WORDS, 2)), *ids) for n, ids in enumerate(wanted)]
    result = run(dataset(story("s", *notes, *queries)), lambda _: Bm25(), "rankings")
    result.to_trec("trec")
    assert 0 < result.measures["mrr"].value < 1
    assert theirs("trec") == pytest.approx(ours(result))


@pytest.mark.parametrize("system", ["bm25", "none"])
def test_and_with_repeats_duplicates_distractors_empty_rankings_and_odd_ids(system):
    result = memsys.evaluate(save(AWKWARD + EVERYTHING), system, out="my run", repeat=2, distractors=3)
    assert main(["trec", "my run"]) == 0
    assert theirs("my run") == pytest.approx(ours(result))
    ranked, qrels = (
        [line.split() for line in Path("my run", name).read_text().splitlines()] for name in ("run.trec", "qrels.trec")
    )
    assert {line[0] for line in ranked} == {line[0] for line in qrels}
    assert {tuple(line[5:]) for line in ranked} == {("my%20run",)}
    memsys.evaluate(save(AWKWARD), "none", out="my run")
    assert not Path("my run/run.trec").exists()


def test_a_hit_that_holds_two_relevant_memories_is_reported(capsys):
    class Joined(Recent):
        def recall(self, *arguments, **options):
            return [{"text": " ".join(hit.text for hit in super().recall(*arguments, **options))}]

    rows = story("s", write("a", "I keep bees."), write("b", "My cat is Miso."), query("q", "pets", "a", "b"))
    result = run(dataset(rows), lambda _: Joined(), "rankings")
    result.to_trec("trec")
    assert "in 1 rankings one hit holds several" in capsys.readouterr().err
    assert theirs("trec") == pytest.approx(ours(result) | {"recall_at_5": 0.5, "recall_at_10": 0.5})


def test_a_run_with_no_rankings_says_so(capsys):
    memsys.evaluate(save(story("s", write("a", "I keep bees."), query("q", "cats"))), "bm25", out="unlabelled")
    run(dataset(EVERYTHING), lambda _: Bm25()).write(Path("baseline"))
    for folder, message in (("unlabelled", "no query of this run"), ("baseline", "evaluate again")):
        assert main(["trec", folder]) == 2
        assert message in capsys.readouterr().err
