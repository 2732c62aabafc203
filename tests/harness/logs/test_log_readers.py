import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from helpers import save

from memsys import MemsysError
from memsys.harness.logs.reading import read_log
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.traces import whole_mark
from memsys.hermes.scopes import local_scope

CHAT = [("user", "I live in Évora."), ("assistant", "Noted."), ("user", "Any cafés?"), ("assistant", "Try Arcada.")]
TURNS = [{"role": role, "content": text} for role, text in CHAT]
SYSTEM = {"role": "system", "content": "Be brief."}
TIMED = [f"{role};{text};2026-03-25 10:0{n}" for n, (role, text) in enumerate(CHAT)]


def lines(*records):
    return "\n".join(map(json.dumps, records))


def node(parent, role, text):
    return {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}}}


TREE = {str(n): node(str(n - 1), *said) for n, said in enumerate(CHAT)} | {"retry": node("2", "assistant", "No.")}
LOGS = {
    "conversation.jsonl": lines({"messages": [SYSTEM, *TURNS]}),
    "indented.json": json.dumps({"messages": TURNS}, indent=2),
    "messages.jsonl": lines(*TURNS),
    "parts.jsonl": lines([{"role": role, "content": [{"type": "text", "text": text}]} for role, text in CHAT]),
    "requests.jsonl": lines(
        *(
            {"request": {"messages": [SYSTEM, *TURNS[:n]]}, "response": {"choices": [{"message": TURNS[n]}]}}
            for n in (1, 3)
        )
    ),
    "conversations.json": json.dumps([{"mapping": TREE, "current_node": "3"}]),
    "newest first.csv": "\n".join(["Support chats", "Role;Message;Created At", *reversed(TIMED)]),
    "pairs.csv": "chat,prompt,response\n7,I live in Évora.,Noted.\n7,Any cafés?,Try Arcada.",
}


def read(name, content=None):
    if content is not None:
        Path(name).write_text(content, "utf-8")
    return read_log(Path(name), Counter())


@pytest.mark.parametrize("name", LOGS)
def test_each_shape_gives_the_same_conversation(name):
    messages = read(name, LOGS[name])
    assert [(one.role, one.text) for one in messages] == CHAT
    assert len({one.conversation for one in messages}) == 1


def test_a_reply_belongs_to_the_person_who_was_answered():
    log = "chat_id,sender,text\n1,ana,Hello\n2,rui,Hi\n1,bot,For Ana\n2,bot,For Rui"
    ana, rui, to_ana, to_rui = read("log.csv", log)
    assert to_ana.conversation == ana.conversation != rui.conversation == to_rui.conversation
    assert ana.user != rui.user


def test_conversations_that_open_alike_stay_apart():
    other = [*TURNS[:2], {"role": "user", "content": "Any parks?"}]
    messages = read(save([{"messages": TURNS}, {"messages": other}]))
    assert list(Counter(one.session for one in messages).values()) == [4, 3]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.jsonl", lines(TURNS[0]) + "\n{oops", "row 2: not valid JSON"),
        ("log.jsonl", lines({"level": "info"}), "no message of a user"),
        ("log.csv", "a,b\n1,2", "no header row"),
        ("log.csv", "role,text\nAna,Hello", "row 2, column 'role'"),
        ("log.csv", "role,text,date\nuser,Hello,01/02/2026", "row 2, column 'date'.* ambiguous"),
        ("log.pdf", "", "must be Hermes' state.db"),
        ("missing.csv", None, "no such file"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(MemsysError, match=cause):
        read(name, content)


def test_hermes_history_is_read_without_what_was_forgotten(tmp_path):
    private = [("user", "I am leaving my job in June."), ("assistant", "A June resignation, then.")]
    yes = [("user", "Any cafés?"), ("assistant", "Also Estrela.")]
    sessions = {
        ("a", "cli"): CHAT + private,
        ("compressed", "cli"): CHAT[2:],
        ("b", "cli"): yes,
        ("c", "cron"): private,
    }
    with closing(sqlite3.connect("state.db")) as db, db:
        db.execute("CREATE TABLE sessions (id, source)")
        db.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp)")
        for (id, source), said in sessions.items():
            db.execute("INSERT INTO sessions VALUES (?, ?)", (id, source))
            db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, 1e9)", [(id, *one) for one in said])
    assert [(one.role, one.text) for one in read("state.db")] == CHAT + private + yes
    assert [path.name for path in tmp_path.iterdir()] == ["state.db"]
    progress = Progress(tmp_path)
    progress.add_forgotten(local_scope(tmp_path), [whole_mark(private[0][1], progress.salt())])
    assert [(one.role, one.text) for one in read("state.db")] == CHAT + yes
