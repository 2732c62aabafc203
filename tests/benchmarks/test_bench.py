"""The benchmarks' method and arithmetic. No test asserts how long anything takes."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks import run
from benchmarks.__main__ import main
from benchmarks.corpus import corpus
from benchmarks.page import page
from benchmarks.parts.processes import heavy_imports
from benchmarks.peers import KnownVectors
from benchmarks.results import OURS, PLAIN, Part, Results, Sizes
from benchmarks.timing import TimedCall, time_in_turns
from memsys.core.errors import InvalidInputError
from memsys.harness.systems.peers.catalogue import peers
from memsys.text.tokens import language

SAVED = Path("runs/bench-quick/results.json")


def test_the_corpus_is_seeded_distinct_and_in_three_languages():
    made = corpus(30_000, unseen=100)
    assert len({*made.memories, *made.unseen}) == 30_100
    assert len(set(made.queries)) == len(made.queries) > 5_000
    assert corpus(1_000, unseen=100).memories == made.memories[:1_000]
    for texts in (made.memories[:1_000], made.memories[-1_000:], made.queries[:1_000]):
        counts = Counter(map(language, texts))
        assert min(counts[name] for name in ("en", "pt", "zh")) > 100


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
    times = {"fast": [4, 5, 90], f"mem0 on {PLAIN}": [15], f"mem0 on {OURS}": [10], "holographic on no model": [5]}
    recall = Part(timings={f"recall at 1,000: {name}": values for name, values in times.items()})
    memory = Part(figures={"fast at 100,000: peak GB": 1.2, "heavy libraries loaded": 0})
    text = page(Results(machine="A machine", sizes=Sizes(), parts={"recall": recall, "memory": memory}))
    assert "at 1,000, times as fast as mem0 | ≥ 3 | 3 | met | 2 | **missed** |" in text
    assert "at 1,000, times as fast as holographic | > 1 | 1 | **missed** |" in text
    assert "at 10,000, times as fast as mem0 | ≥ 3 |  | not measured |" in text
    assert "peak GB, `fast` at 100,000 | < 1 | 1.2 | **missed** |" in text
    assert "`import memsys` | ≤ 0 | 0 | met |" in text
    assert "| recall at 1,000: fast | 3 | 5 | 81.5 |" in text


def test_a_heavy_import_is_noticed():
    assert heavy_imports([sys.executable, "-c", "import numpy.linalg"]) == {"numpy"}
    assert heavy_imports([sys.executable, "-c", "import json"]) == set()


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
def test_a_quick_run_outlives_a_failed_part_and_can_be_added_to(monkeypatch):
    monkeypatch.setitem(run.PARTS, "import", lambda *_: 1 / 0)
    assert main(["--quick", "--only", "import", "growth", "owners"]) == 1
    assert main(["--quick", "--only", "harness", "load"]) == 0
    results = Results.read(SAVED)
    errors = {name: part.error for name, part in results.parts.items()}
    assert errors == {"import": "ZeroDivisionError", "growth": None, "owners": None, "harness": None, "load": None}
    assert results.value("top 10 found: worst filter") == 1
    text = SAVED.with_name("benchmarks.md").read_text("utf-8")
    assert "This part failed" in text and "was skipped" in text
    for work in ("recall at 200 / at 40", "one owner's remember among 20 owners", "harness time"):
        assert "not measured" not in next(line for line in text.splitlines() if work in line)
    assert not Path("reports").exists()

    with pytest.raises(SystemExit):
        main(["--only", "load", "--out", str(SAVED.parent)])
    assert Results.read(SAVED) == results


@pytest.mark.skipif(sys.platform != "linux" or peers()["langgraph"].missing, reason="needs Linux and LangGraph")
def test_a_peer_is_filled_and_timed_on_both_runtimes():
    assert main(["--quick", "--only", "recall", "--peers", "langgraph"]) == 0
    results = Results.read(SAVED)
    assert results.value("recall at 80: share of queries with a hit, langgraph") == 1
    assert {f"recall at 80: langgraph on {runtime}" for runtime in (PLAIN, OURS)} <= {*results.parts["recall"].timings}
