"""The runs behind the results. They lie among the leaderboard's, so a run that both pages show is made once."""

from dataclasses import replace
from pathlib import Path

from memsys import tune
from memsys.harness.answers.answer import answer
from memsys.harness.leaderboard.entries import DEFAULT, FAST, Contestant
from memsys.harness.leaderboard.sets import held_out
from memsys.harness.results.runs import ANSWERS_FILE
from memsys.harness.systems.registry import EXTRACTION
from memsys.research.tuning.results import STUDY_FILE

BM25, DENSE = Contestant("bm25", "bm25"), Contestant("dense", "dense")
CROWDED = replace(DEFAULT, name="memsys-crowded", distractors=1000)
EXTRACTING = replace(FAST, system=EXTRACTION)
RUNS = {
    "locomo": (DEFAULT, FAST),
    "faquad": (DEFAULT, FAST),
    "personas": (DEFAULT, FAST),
    "conversations": (DEFAULT, FAST),
    "stories": (DEFAULT, FAST),
    "rules": (DEFAULT, FAST),
    "tldr": (DEFAULT,),
    "requests": (DEFAULT,),
    "notes": (DEFAULT, FAST),
    "presidio": (FAST,),
    "memora": (EXTRACTING,),
    "diaries": (DEFAULT, DENSE, BM25),
    "preferences": (DEFAULT, DENSE, BM25),
    "fresh": (DEFAULT, CROWDED),
}
ANSWERED = {"locomo": 120, "stories": 200}
"""How many questions of each set the reader is asked."""
TUNED = "preferences"
PARTS = (*RUNS, "tuning", "answers")


def study_folder(runs: Path) -> Path:
    return runs / "tuning" / TUNED


def make(part: str, runs: Path) -> None:
    """Run what the part still lacks."""
    if part == "tuning":
        if not (study_folder(runs) / STUDY_FILE).exists():
            tune(TUNED, config=FAST.config, out=study_folder(runs))
    elif part == "answers":
        for name, sample in ANSWERED.items():
            _finish(DEFAULT, name, runs)
            if not (DEFAULT.folder(name, runs) / ANSWERS_FILE).exists():
                answer(DEFAULT.folder(name, runs), sample=sample)
    else:
        for entry in RUNS[part]:
            _finish(entry, part, runs)


def _finish(entry: Contestant, name: str, runs: Path) -> None:
    if not entry.finished(dataset := held_out(name), runs):
        print(f"{entry.name} on {name}", flush=True)
        entry.run(dataset, runs)
