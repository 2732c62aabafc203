"""The commands for people, as a person would use them."""

import io
import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import day, query, save, story, withdraw, write
from tqdm import tqdm

from memsys import Scope
from memsys.cli import main

HOSTILE = "\x1b]0;title\x07\x9b2J\x7f\r\b\u202e\u2066\\\u2028"
OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("MEMSYS_CONFIG", "fast")

    def call(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        assert not OBEYED.search(out + err)
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_a_memory_from_remember_to_forget(run):
    id = run("remember", "My dentist is Dr Amaral.", "--json")["id"]
    run("backup", "monday.bak")
    assert run("correct", id[:8], "My dentist is Dr Amorim.").startswith("stored")
    assert "dense" in run("recall", "Who is my dentist?", "--explain")
    assert [hit["text"] for hit in run("recall", "Who is my dentist?", "--json")] == ["My dentist is Dr Amorim."]
    assert [one["state"] for one in run("history", id, "--json")] == ["corrected", "active"]
    assert ("Amaral" in run("list"), "Amaral" in run("list", "--all")) == (False, True)
    run("export", "me.json")
    assert run("import", "me.json", "--user", "ben") == "2 stored (imported)\n"
    run("forget", id)
    assert run("forget", "--all", "--user", "ben", "--json") == {"erased": 2}
    run("restore", "monday.bak")
    assert run("list", "--all", "--json") == run("doctor", "--json") == []
    assert [one["action"] for one in run("audit", "--user", "default", "--json")][::4] == ["remember", "forget"]


def test_a_wording_is_shown_and_split_off_but_not_forgotten_by_a_slip(run):
    wordings = [{"id": "b" * 32, "text": "I have two hives."}, {"text": "I keep bees", "session": "monday"}]
    Path("me.json").write_text(json.dumps([{"id": "a" * 32, "text": "I keep bees.", "wordings": wordings}]))
    run("import", "me.json")
    for table in (run("list"), run("history", "a" * 8)):
        [_, _, row] = table.splitlines()
        assert re.fullmatch("b{32} .* wording +I have two hives.", row)
    assert "is a wording of aaa" in run("forget", "b" * 8, status=2)
    assert "a memory of its own" in run("split", "a" * 8, status=2)
    assert run("split", "b" * 8, "--json") == {"split": "b" * 32}
    assert "and 1 more" in run("forget", "a" * 8)
    assert [one["text"] for one in run("list", "--json")] == ["I have two hives."]


def test_recall_marks_a_doubt_and_a_correction_takes_consent(run):
    doubted = {"text": "Tomas works at Halden Freight.", "maybe_replaced_by": "new"}
    Path("me.json").write_text(json.dumps([doubted, {"id": "new", "text": "Tomas lives in Ghent."}]))
    run("import", "me.json")
    assert "Freight.  (may be replaced by new)" in run("recall", "Where does Tomas work?")
    assert run("correct", "new", "I have epilepsy.", status=1) == "rejected (sensitive)\n"
    assert run("correct", "new", "I have epilepsy.", "--consent").startswith("stored")


def test_a_withdrawn_memory_is_listed_on_request_and_can_be_reinstated(run, fast):
    id = run("remember", "My dentist is Dr Amaral.", "--json")["id"]
    withdraw(fast, id, Scope(user="default"), until := day(9000))
    assert run("list", "--json") == run("recall", "Who is my dentist?", "--json") == []
    assert ("memsys reinstate" in run("list"), "Amaral" in run("list") + run("export")) == (True, False)
    for table in (run("list", "--all"), run("history", id)):
        assert f"withdrawn, erased after {until.astimezone():%Y-%m-%d %H:%M}" in table
    assert "no such memory" in run("reinstate", id, "--user", "ben", status=2)
    assert run("reinstate", id[:8], "--json") == {"reinstated": id}
    assert ("reinstate" in run("list"), "Amaral" in run("list")) == (False, True)
    assert "is active" in run("reinstate", id, status=2)


def test_a_note_that_partly_changed_says_so(run):
    note = {"text": "Billing runs on Postgres 14 and is owned by Dana.", "maybe_replaced_by": "new", "amended": True}
    Path("me.json").write_text(json.dumps([note, {"id": "new", "text": "Billing now runs on Postgres 16."}]))
    run("import", "me.json")
    assert "active, partly changed by new" in run("list")
    assert "Dana.  (partly changed by new)" in run("recall", "Who owns billing?", "--min-score", "0")


def test_a_rejection_exits_with_1_and_does_not_repeat_the_secret(run):
    assert "marble" not in run("remember", "The wifi password is Tr0ut-marble-91", status=1)


def test_stored_text_cannot_drive_the_terminal(run):
    run("remember", "I keep bees\x1b[2J in\nGhent.")
    assert "bees\\x1b[2J in\\nGhent" in run("list")


def test_printed_json_cannot_drive_the_terminal_and_loses_nothing(run):
    text = f"I keep 蜜蜂{HOSTILE} in Ghent."
    id = run("remember", text, "--project", HOSTILE + "home", "--json")["id"]
    exported = run("export")
    assert "蜜蜂" in exported
    for [one] in (run("list", "--json"), run("history", id, "--json"), json.loads(exported)["memories"]):
        assert (one["text"], one["project"]) == (text, HOSTILE + "home")


def test_errors_and_gate_causes_cannot_drive_the_terminal(run, monkeypatch):
    assert "title" in run("list", "--store", HOSTILE, status=2)
    Path("me.json").write_text(json.dumps([{"text": "I keep bees.", HOSTILE: 1}]))
    assert "me.json" in run("import", "me.json", status=2)
    assert "\\u202e" in run("list", HOSTILE, status=2)

    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "not logged")
    cases = save(story(f"a{HOSTILE}z", write("cat", "My cat is Miso."), query("q", "Who is my cat?", "cat")))
    Path("failing.py").write_text(
        "class System:\n    def __init__(self, folder): pass\n"
        f"    def remember(self, *_, **__): raise ValueError({HOSTILE!r})\n"
        "    recall = correct = forget = remember\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    run("eval", "--dataset", cases, "--system", "failing:System", "--out", "run")
    assert "\\u202e" in run("gate", "run", status=2)


def test_no_way_of_printing_drives_the_terminal_but_a_progress_bar_redraws(run, capsys, monkeypatch):
    def careless(home):
        print("\r", HOSTILE)
        sys.stderr.writelines([HOSTILE])
        logging.lastResort.handle(logging.makeLogRecord({"msg": HOSTILE}))
        raise ValueError(HOSTILE)

    monkeypatch.setattr("memsys.hermes.status.status", careless)
    assert run("hermes", "status", status=2).count("\\u202e") >= 4
    monkeypatch.setattr("memsys.engine.Memory.sweep", lambda _: tqdm(total=1, position=1).close())
    assert main(["sweep"]) == 0
    drawn = capsys.readouterr().err
    assert "\r" in drawn and "\x1b[A" in drawn and "\\u" not in drawn


def test_a_mistyped_store_is_not_created(run):
    assert "there is no store at" in run("list", "--store", "memroy.db", status=2)
    assert not Path("memroy.db").exists()


def test_the_default_store_is_in_the_users_data_folder(run, monkeypatch, tmp_path):
    monkeypatch.delenv("MEMSYS_STORE")
    monkeypatch.setattr("memsys.cli.arguments.user_data_path", lambda name, appauthor: tmp_path / "data" / name)
    run("remember", "I keep bees.", "--expires", "2020-01-01", "--at", "2019-01-01")
    assert (tmp_path / "data" / "memsys").stat().st_mode & 0o777 == 0o700
    assert run("sweep", "--json") == {"purged": 1}


def test_piped_bytes_that_are_not_text_are_refused(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"S\xe3o Paulo"), "utf-8"))
    assert run("remember", "-", status=2) == "memsys: standard input is not utf-8 text\n"


@pytest.mark.parametrize("text", ["- I keep bees.", "-5 degrees kills my bees.", "--user says I keep bees."])
def test_a_text_may_start_with_a_dash(run, text):
    run("remember", text, "--consent", "--type", "turn")
    assert [one["text"] for one in run("list", "--json")] == [text]
    assert text in run("recall", "--min-score", "0", "--", "--bees")


def test_a_value_may_be_joined_to_its_flag(run):
    run("remember", "I keep bees.", "--user=-ana")
    for k, count in (("-k=1", 1), ("-k1", 1), ("-k=0", 0)):
        assert len(run("recall", "Do I keep bees?", k, "--user=-ana", "--min-score=0", "--json")) == count


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Missing command"),
        ("tokens", "See `memsys tokens --help`"),
        ("recal tea", "Did you mean 'recall'"),
        ("migrate some/model --out --dry-run", "--out lacks a value"),
        ("forget --all --project", "--project lacks a value"),
        ("answer run --prices 1 --batch 2", "--prices lacks a value"),
        ("answer run --prices 1 inf", "not a price"),
        ("forget", "exactly one of ID, --all"),
        ("forget 3f2a9c1e --all", "exactly one of ID, --all"),
        ("migrate --back --finish", "exactly one of"),
        ("restore monday.bak --ledger a.ledger --no-ledger", "at most one of"),
        ("eval --workers many", "neither auto nor a number"),
        ("recall tea -k -1", "'-k'"),
        ("recall tea --at noon", "not a time"),
        ("gate run --limit coverage", "MEASURE=NUMBER"),
        ("hermes add notes text", "'memory', 'user'"),
    ],
)
def test_a_wrong_command_line_exits_with_2_and_does_nothing(run, line, message):
    assert message in run(*line.split(), status=2)
    assert not list(Path().iterdir())


def test_help_is_in_groups_and_shows_no_password(run, monkeypatch):
    monkeypatch.setenv("MEMSYS_STORE", "postgresql://ana:made-up@localhost/shop")
    assert re.search(r"Measure and judge:\n  eval .*Look after a store:\n  backup ", run("-h"), re.DOTALL)
    assert "MEMSYS_STORE" in run("list", "--help") and "made-up" not in run("list", "--help")
    assert run("--version").startswith("memsys 0.")


def test_a_closed_pipe_is_not_taken_for_a_regression():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        done = subprocess.run([sys.executable, "-um", "memsys", "--version"], stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode == 2
