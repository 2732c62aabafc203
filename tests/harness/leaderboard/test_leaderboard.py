"""The leaderboard, on small stand-ins for its datasets."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import EVERYTHING, dataset
from tunable import SYSTEM, rows

from memsys import Run
from memsys.cli import main
from memsys.harness.leaderboard.entries import Contestant, entries
from memsys.harness.systems.contract import About


@pytest.fixture(autouse=True)
def small(monkeypatch):
    cases = dataset(
        [
            row | {"case": f"{split}-{n}", "split": split, "user": f"{row['user']}-{n}"}
            for split, n in (("dev", 0), ("test", 1), ("test", 2))
            for row in EVERYTHING
        ]
    )
    monkeypatch.setattr("memsys.harness.leaderboard.sets.load_dataset", lambda name: replace(cases, name=name))
    taking_part = [
        Contestant("memsys", "none"),
        Contestant("peer", "bm25", is_peer=True),
        Contestant("absent", "no:module"),
        Contestant("peer-llm", "bm25", is_peer=True, uses_llm=True),
    ]
    for module in ("build", "page"):
        monkeypatch.setattr(f"memsys.harness.leaderboard.{module}.entries", lambda: taking_part)


def test_it_says_where_a_peer_wins_and_gives_no_score_to_what_did_not_run(capsys):
    assert main(["leaderboard"]) == 1
    assert "no score for absent" in capsys.readouterr().err
    page = Path("reports/leaderboard.md").read_text()
    wins = page.partition("## Where a peer wins")[2].partition("##")[0]
    assert re.search(r"\| `stories` \| `coverage` \| peer \(no LLM\) by [\d.]+ \|  \|", wins)
    # One story shows nothing beyond noise.
    assert re.search(r"\| `faquad` \| `recall_at_10` \|  \| peer \(no LLM\) by", wins)
    assert "`leak_rate`" not in wins
    assert page.index("## LoCoMo") < page.index("## Conversations") < page.index("## Stories")
    assert "| absent" not in page
    assert "Not run, and so with no row: `absent`." in page
    assert Path("reports/leaderboard.png").read_bytes().startswith(b"\x89PNG")


def test_a_language_model_is_called_only_when_named_and_every_table_says_each_rows_mode():
    main(["leaderboard"])
    assert "peer-llm" not in Path("reports/leaderboard.md").read_text()
    assert main(["leaderboard", "--system", "peer-llm"]) == 0
    for folder in Path("runs/leaderboard").glob("*/peer-llm"):
        run = Run.load(folder)
        run.provenance.about = About(settings={"language model": "tiny"})
        run.write(folder)
    main(["leaderboard"])
    page = Path("reports/leaderboard.md").read_text()
    assert page.count("| peer (no LLM) |") == page.count("| peer-llm (tiny) |") == page.count("| system |") == 6


def test_finished_runs_are_kept_and_listed(capsys):
    for name in ("peer", "memsys", "peer"):
        assert main(["leaderboard", "--system", name]) == 0
    assert capsys.readouterr().out.count("peer on stories") == 1
    assert "| memsys |" in Path("reports/leaderboard.md").read_text()


def test_a_peers_cut_off_is_chosen_on_train_alone(monkeypatch):
    assert {"mem0-tuned", "hindsight-tuned"} <= {entry.name for entry in entries() if entry.is_tuned}
    # A cut-off that suits train loses the answer of this test query, which would have chosen a lower one.
    cases = dataset(
        [
            row | {"text": "so where did that cat go?"} if (row["split"], row["op"]) == ("test", "query") else row
            for row in rows(5)
        ]
    )
    monkeypatch.setattr("memsys.harness.leaderboard.build.load_dataset", lambda name: replace(cases, name=name))
    monkeypatch.setattr(
        "memsys.harness.leaderboard.build.held_out", lambda name: replace(cases, name=name).select("test")
    )
    tuned = [Contestant("peer-tuned", SYSTEM, is_peer=True, is_tuned=True)]
    monkeypatch.setattr("memsys.harness.leaderboard.build.entries", lambda: tuned)
    assert main(["leaderboard"]) == 0
    page = Path("reports/leaderboard.md").read_text()
    assert (page.count(f"| {SYSTEM} (no LLM, tuned) |"), "min_score: 0.52" in page) == (3, True)
    assert not Path("runs/leaderboard/locomo").exists()
    assert Run.load("runs/leaderboard/stories/peer-tuned").measures["coverage"].value == 0
