"""A plain `make eval`: several sets in one process."""

from pathlib import Path

import pytest
from helpers import query, save, story, write

from memsys import InvalidInputError
from memsys.cli import suite
from memsys.harness.cases.sets.registry import NAMED, NamedSet, load_dataset
from memsys.harness.gate.baseline import accept
from memsys.harness.gate.verdict import Result


@pytest.fixture(autouse=True)
def logged(monkeypatch):
    names = []
    monkeypatch.setattr(suite, "room_for", lambda _: 1)
    monkeypatch.setattr(suite, "log_run", lambda run, _: names.append(run.provenance.dataset))
    return names


def test_it_stops_at_the_first_set_that_does_not_pass_and_logs_those_that_ran(logged):
    names = [
        save(story(word, write("w", f"I have a {word}."), query("q", f"Do I have a {word}?", "w")), f"{word}.jsonl")
        for word in ("cat", "dog")
    ]
    for unjudged, ran in (("run", ["cat"]), ("run-dog.jsonl", ["cat", "dog"])):
        logged.clear()
        assert suite.judge("run", names, "fast") == Result.CANNOT_JUDGE
        assert sorted(logged) == ran
        accept(unjudged)
    assert suite.judge("run", names, "fast") == Result.PASS
    assert "Gate: PASS" in Path("run-dog.jsonl/report.html").read_text("utf-8")


def test_public_data_may_be_missing_only_if_no_folder_was_named_for_it(monkeypatch, capsys):
    def unreachable():
        raise InvalidInputError("cannot download it")

    monkeypatch.setitem(NAMED, "tldr", NamedSet("", unreachable))
    monkeypatch.delenv("MEMSYS_DATA_DIR", raising=False)
    assert suite.judge("run", ["tldr"], "fast") == Result.PASS
    assert "NOT JUDGED: tldr" in capsys.readouterr().out
    monkeypatch.setenv("MEMSYS_DATA_DIR", ".")
    with pytest.raises(InvalidInputError, match="cannot download"):
        suite.judge("run", ["tldr"], "fast")


@pytest.mark.parametrize("name", [name for name, one in NAMED.items() if one.load_split])
def test_a_split_that_is_read_alone_is_the_same(name):
    whole = load_dataset(name)
    for split in (None, "test"):
        assert load_dataset(name, split).select(split) == whole.select(split)
