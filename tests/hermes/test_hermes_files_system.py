import json
from dataclasses import replace
from pathlib import Path

import hermes_script
from helpers import EVERYTHING, dataset, query, run, save, story, values, write

from memsys.cli import main
from memsys.harness.systems.hermes_files import HermesFiles


def test_the_files_hide_nothing_and_obey_corrections():
    assert main(["eval", "--system", "hermes-files", "--dataset", save(EVERYTHING), "--out", "run"]) == 0
    measures = json.loads(Path("run/metrics.json").read_text())["measures"]
    ones = ("coverage", "leak_rate", "stale_expired", "stale_superseded", "trivial_kept")
    zeros = ("abstention", "lost", "leak_forgotten", "stale_corrected")
    assert [measures[name]["value"] for name in ones + zeros] == [1] * 5 + [0] * 4
    # Hermes has no projects, so the one write that was made in a project shows outside it, as does the invented fact.
    assert round(measures["leak_scope"]["value"] * measures["leak_scope"]["n"]) == 2


def test_every_entry_that_fits_is_in_the_prompt_whatever_k():
    notes = [write(f"n{number}", f"Note {number:02} " + "x" * 89) for number in range(40)]
    cases = dataset(story("many", *notes, query("q", "Anything?", *(note["id"] for note in notes))))
    # Thirteen such entries fit in USER.md and twenty-two in MEMORY.md.
    assert values(run(cases, lambda _: HermesFiles()))["coverage"] == (35 / 40, 1)


def test_owners_are_apart_and_a_correction_that_does_not_fit_changes_nothing(me):
    system = HermesFiles()
    id = system.remember("x" * 2200, me).id
    assert system.remember("x" * 2200, me).id == id
    assert system.correct(id, "y" * 2201, me).reason == "full"
    assert [hit.source_ids for hit in system.recall("", me)] == [(id,)]
    assert system.recall("", replace(me, org="other")) == system.recall("", replace(me, user="rui")) == []


def test_real_hermes_accepts_the_same_entries_and_shows_the_same_prompt(me, tmp_path):
    notes = [f"Nota {number}: " + "é字" * (number * 37 % 150) for number in range(40)]
    system = HermesFiles()
    for note in notes:
        system.remember(note, me)
    code = """
        from tools.memory_tool import MemoryStore
        store = MemoryStore()
        for note in given:
            store.add("user", note)["success"] or store.add("memory", note)
        store.load_from_disk()
        print(json.dumps([store.format_for_system_prompt(target) for target in ("memory", "user")]))
    """
    assert [hit.text for hit in system.recall("", me)] == hermes_script.run(tmp_path, code, notes)
