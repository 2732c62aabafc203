"""The benchmarks' method and arithmetic. No test asserts how long anything takes."""

import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from benchmarks import commands, run
from benchmarks.__main__ import main
from benchmarks.commands import Checkout
from benchmarks.corpus import NOW, OWNER, corpus, extended
from benchmarks.page import page
from benchmarks.parts.processes import heavy_imports
from benchmarks.peers import KnownVectors
from benchmarks.results import OURS, PAGE, PLAIN, Part, Results, Sizes
from benchmarks.timing import TimedCall, time_in_turns
from memsys.core.errors import InvalidInputError
from memsys.engine.write.writer import draft
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.systems.peers.catalogue import peers
from memsys.text.tokens import language

SAVED = Path("runs/bench-quick/results.json")


def test_the_corpus_is_held_out_distinct_and_in_three_languages(public_data):
    sizes = Sizes()
    made = corpus(sizes.imported)
    assert len({*made.memories, *made.unseen}) == sizes.imported + len(made.unseen) > sizes.imported + 1_500
    trained = {row.get("text") for split in ("train", "dev") for row in read_table("stories", split)}
    assert len(trained & {*made.memories}) < 0.01 * sizes.imported
    assert 0.25 < len({*made.prose} & {*made.memories}) / sizes.imported < 0.4
    assert len(made.about(sizes.small)) > 250 and len(made.queries) > 2_000
    for texts in (made.memories[: sizes.small], list(made.queries)[:1_000]):
        counts = Counter(map(language, texts))
        assert min(counts[name] for name in ("en", "pt", "zh")) > 50
    assert [len(text) for text in islice(made.passages(50_000), 3)] == [50_000] * 3


def test_a_large_store_joins_texts_and_mixes_their_vectors():
    texts = [f"I have {'very ' * count}many bees." for count in range(6)]
    imported = [
        (draft(text, OWNER, NOW, type="fact", source="user"), vector[None])
        for text, vector in zip(texts, np.eye(6, dtype=np.float32), strict=True)
    ]
    made = {record.text: vectors for record, vectors in extended(imported)}
    assert list(made)[:6] == texts and len(made) == 9
    assert made[f"{texts[2]} {texts[0]}"][0] == pytest.approx([0.5**0.5, 0, 0.5**0.5, 0, 0, 0])


def test_turns_interleave_and_use_each_text_once_in_the_same_mix_of_lengths():
    calls = []

    def timed(name, per_turn):
        return TimedCall(name, lambda text: calls.append((name, text)) or len(text), per_turn)

    texts = iter("x" * length for length in range(1, 200))
    timings = time_in_turns([timed("a", 9), timed("b", 19)], texts, rounds=3)
    assert {name: len(times) for name, times in timings.items()} == {"a": 27, "b": 57}
    assert len({text for _, text in calls}) == len(calls) == 90
    assert all(Counter(name for name, _ in calls[start : start + 30]) == {"a": 10, "b": 20} for start in (0, 30, 60))
    lengths = [np.mean([len(text) for who, text in calls if who == name]) for name in "ab"]
    assert lengths[0] == pytest.approx(lengths[1], abs=1)
    with pytest.raises(InvalidInputError, match="needs 201 unused texts, and 109 are left"):
        time_in_turns([timed("a", 200)], texts, rounds=1)


def test_a_fill_computes_only_the_vectors_that_are_not_known():
    known = KnownVectors({"old": "known"})
    assert known.fetch("model", ["a", "old", "b"], lambda texts: [text.upper() for text in texts]) == [
        "A",
        "known",
        "B",
    ]


def test_verdicts_follow_from_the_numbers():
    times = {"memsys": [4, 5, 90], f"mem0 on {PLAIN}": [50], f"mem0 on {OURS}": [10], "holographic on no model": [5]}
    timings = {f"fast recall: {name}": values for name, values in times.items()} | {"remember": [1] * 10 + [9] * 2}
    timings |= {f"{PAGE}: HTTP at 1,000": [2], f"{PAGE}: HTTP at 10,000": [3]}
    figures = {"fast at 100,000: peak GB": 0.95, "heavy libraries loaded": 0}
    figures |= {"make eval: cold, s": 90, "make eval: cold, earlier, s": 200}
    part = Part(timings=timings, figures=figures, raw={"rows": [PAGE], "interfaces": ["MCP", "HTTP"]})
    text = page(Results(machine="A machine", sizes=Sizes(), revision="abc", parts={"features": part}))
    for row in (
        "times as fast as mem0 | ≥ 10 | 10 | met | 5 ms, 50 ms | 2 |",
        "times as fast as holographic | > 1 | 1 | **missed** | 5 ms, 5 ms |  |",
        "times as fast as langgraph | > 1 |  | not measured |  |  |",
        "p95 / p50 | ≤ 3 | 9 | **missed** |",
        "time for each query / at abc | ≤ 0.5 | 0.45 | met | 90 s, 200 s |",
        "at ten times the store | ≤ 1.5 | 1.5 | met |",
        "peak GB, `fast` at 100,000 | ≤ 0.915 | 0.95 | **missed** |",
        "`import memsys` | ≤ 0 | 0 | met |",
        f"| {PAGE} |  | 2 → 3 |",
    ):
        assert row in text
    assert "times as fast as holographic.** Holographic uses no model" in text and "as mem0.**" not in text


def test_a_process_imports_the_checkout_that_it_is_given(tmp_path):
    (tmp_path / "old" / "memsys").mkdir(parents=True)
    (tmp_path / "old" / "memsys" / "__init__.py").write_text("print('earlier')")
    command, variables = [sys.executable, "-c", "import memsys"], Checkout(tmp_path / "old").variables
    assert commands.run(command, variables=variables, folder=Checkout().folder).stdout == "earlier\n"
    with pytest.raises(InvalidInputError, match="git has no memsys at no-such-commit"):
        commands.checked_out("no-such-commit", tmp_path / "other")


def test_a_heavy_import_is_noticed():
    assert heavy_imports([sys.executable, "-c", "import numpy.linalg"]) == {"numpy"}
    assert heavy_imports([sys.executable, "-c", "import json"]) == set()


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
def test_a_quick_run_outlives_a_failed_part_and_can_be_added_to(monkeypatch):
    monkeypatch.setitem(run.PARTS, "import", lambda *_: 1 / 0)
    assert main(["--quick", "--only", "import", "owners"]) == 1
    assert main(["--quick", "--only", "harness", "load"]) == 0
    results = Results.read(SAVED)
    errors = {name: part.error for name, part in results.parts.items()}
    assert errors == {"import": "ZeroDivisionError", "owners": None, "harness": None, "load": None}
    text = SAVED.with_name("benchmarks.md").read_text("utf-8")
    assert "The part *import* failed" in text and "was skipped" in text
    for work in ("one owner's remember among 20 owners", "the harness, ten times", "an outside system"):
        assert "not measured" not in next(line for line in text.splitlines() if work in line)
    assert not Path("reports").exists()

    with pytest.raises(SystemExit):
        main(["--only", "load", "--out", str(SAVED.parent)])
    assert Results.read(SAVED) == results


@pytest.mark.skipif(sys.platform != "linux" or peers()["langgraph"].missing, reason="needs Linux and LangGraph")
def test_a_peer_is_filled_and_timed_on_both_runtimes():
    assert main(["--quick", "--only", "recall", "--peers", "langgraph"]) == 0
    results = Results.read(SAVED)
    assert results.value("share of queries with a hit, langgraph") == 1
    assert {f"fast recall: langgraph on {runtime}" for runtime in (PLAIN, OURS)} <= {*results.parts["recall"].timings}
