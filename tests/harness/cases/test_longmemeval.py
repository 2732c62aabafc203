"""On invented questions in the documented format, not on the real file."""

import json
from pathlib import Path

import pytest
from helpers import run, values

from memsys import InvalidInputError, evaluate
from memsys.core import checks
from memsys.harness.cases.sets import longmemeval
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.systems.baselines import Recent

QUESTION = {
    "question_id": "a1",
    "question_type": "single-session-user",
    "question": "How many hives do I keep?",
    "answer": 4,
    "question_date": "2023/05/30 (Tue) 08:00",
    "haystack_session_ids": ["answer_x", "filler"],
    "haystack_dates": ["2023/05/30 (Tue) 21:15", "2023/05/02 (Tue) 09:00"],
    "haystack_sessions": [
        [
            {"role": "user", "content": "I keep four hives.", "has_answer": True},
            {"role": "assistant", "content": "That is a lot of honey.", "has_answer": False},
        ],
        [{"role": "user", "content": "Name a river."}, {"role": "assistant", "content": " "}],
    ],
    "answer_session_ids": ["answer_x"],
}


def load(*questions, name="longmemeval_oracle.json"):
    Path(name).write_text(json.dumps(questions, indent=4))
    return load_dataset(name)


@pytest.mark.parametrize("probes", [True, False])
def test_a_run_has_recall_by_session(probes):
    assert evaluate(load(QUESTION), "recent", probes=probes).measures["session_all_at_5"].value == 1


def test_a_question_follows_its_history_in_order_of_time():
    cases = load(QUESTION)
    *turns, asked = cases.select(None).stories[0].steps
    assert [(turn.id, turn.source, f"{turn.at:%d %H:%M}") for turn in turns] == [
        ("1:0", "user", "02 09:00"),
        ("2:0", "user", "30 21:15"),
        ("2:1", "agent", "30 21:15"),
    ]
    assert (asked.op, asked.relevant, asked.answer, asked.tags) == ("query", ("2:0",), "4", ("single-session-user",))
    assert all(turn.expires > asked.at for turn in turns)
    measured = values(run(cases, lambda folder: Recent()))
    assert (measured["coverage"], measured["precision"]) == ((1, 1), (pytest.approx(1 / 3), 3))


def test_a_turn_over_the_engines_limit_is_written_in_parts():
    text = ("I keep four hives.\n" * 4030)[:76_560]
    sessions = [[{"role": "user", "content": text, "has_answer": True}], []]
    *turns, asked = load(QUESTION | {"haystack_sessions": sessions}).stories[0].steps
    assert [word for turn in turns for word in checks.text("text", turn.text).split()] == text.split()
    assert asked.relevant == tuple(turn.id for turn in turns) == ("2:0", "2:0.1")


def test_an_abstention_wants_nothing_and_no_scope_gives_a_label_away():
    (one,) = load(QUESTION | {"question_id": "a1_abs"}, name="longmemeval_s").stories
    assert (one.steps[-1].relevant, one.steps[-1].allowed, one.steps[-1].tags) == ((), ("2:0",), ("abstention",))
    assert {(step.user, step.session) for step in one.steps} == {("user", "1"), ("user", "2"), ("user", None)}


def test_a_question_with_no_evidence_is_left_out_and_counted(capsys):
    unmarked = QUESTION | {"question_id": "b2", "haystack_sessions": [[{"role": "user", "content": "Hello."}], []]}
    assert [one.name for one in load(QUESTION, unmarked).stories] == ["a1"]
    assert "left out 1 questions" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question_date": "soon"}, "field 'question_date'"),
        ({"haystack_sessions": [[{"role": "user"}], []]}, "field 'haystack_sessions.0.0.content'"),
        ({"haystack_dates": []}, "differ in length"),
        ({}, "used twice"),
    ],
)
def test_a_fault_names_its_question(change, message):
    with pytest.raises(InvalidInputError, match=f"longmemeval_oracle.json, question 2.*{message}"):
        load(QUESTION, QUESTION | change)


def test_the_name_finds_a_local_copy_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMSYS_DATA_DIR", str(tmp_path))
    with pytest.raises(InvalidInputError, match="does not download"):
        load_dataset("longmemeval")
    longmemeval.PLACE.parent.mkdir()
    longmemeval.PLACE.write_text(json.dumps([QUESTION]))
    assert load_dataset("longmemeval").hash == load(QUESTION).hash
    monkeypatch.setattr(longmemeval, "MAX_BYTES", 100)
    with pytest.raises(InvalidInputError, match="over the limit"):
        load_dataset("longmemeval")
