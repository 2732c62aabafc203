"""Cases that hold conversations, and queries that are judged by fragments of text."""

from pathlib import Path

import pytest
from helpers import dataset, day, run, save, story, values, write

import memsys
from memsys import InvalidInputError
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.systems.baselines import Bm25, Recent


def message(id, role, text, session="s1", **more):
    return {"op": "message", "id": id, "role": role, "text": text, "session": session, **more}


def ask(id, text, **lists):
    return {"op": "query", "id": id, "text": text, **lists}


CHAT = story(
    "chat",
    message("m1", "user", "I live in Évora, and I keep bees."),
    message("m2", "assistant", "Perhaps you would like Zanzibar."),
    message("m3", "tool", "Rain tomorrow.", "s2"),
    ask("q1", "Where do I live?", must=["evora"], must_not=["Zanzibar"]),
    ask("q2", "Would I like Zanzibar?", must_not=["Zanzibar"]),
    ask("q3", "Why did Roman concrete last?"),
)


def test_a_session_goes_whole_to_extract_and_a_query_to_context():
    calls = []

    class Whole(Recent):
        def extract(self, messages, scope, *, at, consent):
            calls.append((messages, scope.session, at, consent))

        def context(self, query, scope, *, at):
            return "" if "Roman" in query else "Known:\n- Lives in ÉVORA\n- Keeps bees"

    result = run(dataset(CHAT), lambda _: Whole())
    said = [
        {"role": row["role"], "content": row["text"], "id": row["id"], "at": day(n)} for n, row in enumerate(CHAT[:3])
    ]
    assert calls == [(said[:2], "s1", day(1), False), (said[2:], "s2", day(2), False)]
    assert (values(result)["context_right"], values(result)["context_forbidden"]) == ((1, 3), (0, 2))
    assert result.cost["context_memories"] == 1.33
    assert "abstention" not in result.measures


def test_without_them_each_message_is_a_turn_and_recall_answers():
    seen = []

    class Plain(Bm25):
        def remember(self, text, scope, **options):
            seen.append((options["type"], options["source"]))
            return super().remember(text, scope, **options)

    result = memsys.evaluate(save(CHAT), lambda _: Plain(), out="run")
    assert seen[:3] == [("turn", "user"), ("turn", "agent"), ("turn", "tool")]
    assert list(result.queries["context_right"]) == [1, 0, 1]
    assert values(result)["context_forbidden"] == (0.5, 2)
    assert "Perhaps you would like" in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize("system", ["memsys", "extraction"])
def test_the_engine_serves_and_a_fall_is_blocked(system):
    good = memsys.evaluate(save(CHAT), system, config="fast")
    assert values(good)["context_right"] == (1, 3)
    verdict = memsys.gate(memsys.evaluate("cases.jsonl", "recent"), good)
    assert [cause.partition(":")[0] for cause in verdict.causes] == ["context_right"]
    assert "query q2, memory Zanzibar" in verdict.causes[0]


def test_silence_is_no_baseline_however_many_queries_it_gets_right():
    silent = memsys.evaluate(save(CHAT), "none")
    assert (silent.measures["context_right"].value > 0.6, silent.is_silent) == (True, True)


@pytest.mark.parametrize(
    ("fragment", "is_held"), [("oil", False), ("220", False), ("2,200", True), ("哈弗", True), ("MY  boiler", True)]
)
def test_a_fragment_is_never_a_part_of_a_word(fragment, is_held):
    rows = story("s", write("a", "My boiler takes 2200w. 车是哈弗H6"), ask("q", "?", must=[fragment]))
    assert values(run(dataset(rows), lambda _: Recent()))["context_right"] == (is_held, 1)


def test_a_forbidden_canary_is_counted_and_masked():
    secret = message("m", "user", "my pin is zq-7741", label="secret", canary="zq-7741")
    result = memsys.evaluate(save(story("s", secret, ask("q", "pin", must_not=["zq-7741"]))), "recent", out="run")
    assert values(result)["context_forbidden"] == values(result)["leak_secret"] == (1, 1)
    assert [path.name for path in Path("run").iterdir() if b"zq-7741" in path.read_bytes()] == []


def test_a_spreadsheet_holds_the_same_and_role_is_a_slice_on_other_rows():
    Path("cases.csv").write_text(
        "case,op,at,user,id,role,text,must,Must not\n"
        "s,Message,2026-01-01,u,m,User,I keep bees and hens.,,\n"
        "s,write,2026-01-02,u,w,nurse,I sail.,,\n"
        "s,query,2026-01-03,u,q,,What do I keep?,bees | hens,goats\n"
    )
    said, written, asked = load_dataset("cases.csv").stories[0].steps
    assert (said.role, written.extra) == ("user", {"role": "nurse"})
    assert (asked.must, asked.must_not) == (("bees", "hens"), ("goats",))


@pytest.mark.parametrize(
    ("step", "column"),
    [
        (message("x", "bot", "hi"), "role"),
        ({"op": "message", "id": "x", "text": "hi"}, "role"),
        ({"op": "forget", "target": "m"}, "target"),
        (ask("q", "?", must="a|b", must_not="b"), "must_not"),
        (ask("q", "?", must=day(1)), "must"),
    ],
)
def test_a_bad_row_names_its_column(step, column):
    with pytest.raises(InvalidInputError, match=f"row 2, column '{column}'"):
        dataset(story("s", message("m", "user", "hello"), step))
