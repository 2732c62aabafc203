"""`eval --by`, and `Run.by`."""

import pytest
from helpers import query, save, story, write

import memsys
from memsys.cli import main

ROWS = story(
    "s",
    write("a", "I keep bees."),
    *(query(f"q{n}", "bees" if n < 10 else "cats", "a", ticket=f"t{n}", tags=["x", f"y{n % 2}"]) for n in range(50)),
    write("b", "I keep cats.", user="u2"),
    query("theirs", "cats", "b", user="u2"),
)


def coverage(result, column):
    return result.by(column).xs("coverage", level="measure")[["value", "n"]].T.to_dict("list")


@pytest.mark.parametrize("repeat", [1, 3])
def test_any_column_slices_a_saved_run(repeat):
    memsys.evaluate(save(ROWS), "bm25", out="run", repeat=repeat)
    result = memsys.Run.load("run")
    assert coverage(result, "user") == {"u1": [0.2, 50], "u2": [1, 1]}
    assert coverage(result, "tags") == {"x": [0.2, 50], "y0": [0.2, 25], "y1": [0.2, 25]}
    assert coverage(result, "ticket") == {f"t{n}": [n < 10, 1] for n in range(50)}
    assert set(result.slices) == {"tag", "type"}


def test_eval_prints_and_reports_the_column_that_it_is_given(capsys, monkeypatch):
    monkeypatch.setattr("memsys.harness.results.tracking.try_logging", lambda *_: None)  # MLflow takes seconds
    assert main(["eval", "--dataset", save(ROWS), "--system", "bm25", "--out", "run", "--by", "user"]) == 0
    assert ["u1", "coverage", "0.200"] in [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert memsys.Run.load("run").slices["user"]["u2"]["coverage"].value == 1


def test_a_wrong_column_is_named_before_anything_is_played_or_removed():
    memsys.evaluate(save(ROWS), "none", out="run", probes=False)
    with pytest.raises(memsys.InvalidInputError, match="no column 'tiket' to slice by; it has case, org, tag, ticket"):
        memsys.evaluate(save(ROWS), lambda _: pytest.fail("it was played"), by="tiket", out="run")
    assert memsys.Run.load("run").provenance.system == "none"
