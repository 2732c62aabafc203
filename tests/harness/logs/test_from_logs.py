import csv
from pathlib import Path

import pytest
from helpers import dataset, save, story, write

import memsys
from memsys.cli import main
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.logs.drafts import with_drafts
from memsys.harness.logs.message import Message
from memsys.harness.logs.privacy import _Echoes
from memsys.harness.logs.stories import MAX_MESSAGES, stories_from
from memsys.harness.systems.baselines import Bm25

FERRET = "My ferret Zanzibar only eats quail, 3 times a day."
ASKED = "What should I buy for my ferret?"
REPLY = "Quail, since Zanzibar eats nothing else."


def chat(user, *texts):
    roles = ["user", "assistant"] * len(texts)
    return {
        "user": user,
        "messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)],
    }


def convert(*chats, out="cases.csv", **options):
    memsys.cases_from_logs(save(chats, "log.jsonl"), out, config="fast", **options)
    return load_dataset(out)


def steps(cases):
    return [step for story in cases.stories for step in story.steps]


def people():
    return [
        chat(f"u{n}", FERRET, "Noted.", f"I cycle {n + 10} km to the office.", "Far!", "I play the oboe on Sundays.")
        for n in range(2)
    ]


def test_secrets_and_names_do_not_reach_the_cases(capsys):
    log = [
        chat("ana@example.com", "I work from the attic. The wifi password is Tr0ut-marble-91", "So, trout and marble."),
        chat("ana@example.com", "I typed Tr0ut-marble-91 on the printer too, and it is still offline.", "Restart it."),
        chat("ana@example.com", "My card number is 4111 1111 1111 1111.", "The one ending in one-one?", FERRET),
    ]
    assert main(["datasets", "from-logs", save(log, "log.jsonl"), "--out", "cases.csv", "--config", "fast"]) == 0
    written = Path("cases.csv").read_text("utf-8") + "".join(capsys.readouterr())
    assert [word for word in ("marble", "4111", "one-one", "ana@") if word in written] == []
    assert FERRET in written


def test_a_bare_repeat_of_a_secret_is_cut_and_a_short_one_only_in_its_conversation():
    told = Message("ana", "a", "user", "Password Tr0ut-marble-91, PIN 4821")
    echoes = _Echoes([told], {told.text: "Password [secret], PIN [secret]"})
    repeat = "I typed tr0ut-marble-91 and 4821 on the printer."
    assert echoes.cut(repeat, told) == "I typed [secret] and [secret] on the printer."
    assert echoes.cut(repeat, Message("ana", "b", "user", repeat)) == "I typed [secret] and 4821 on the printer."


class Careless(Bm25):
    def __init__(self, folder):
        super().__init__()

    def forget(self, id, scope):
        pass


def test_an_unlabelled_log_measures_leaks_and_staleness():
    convert(*people())
    sound, careless = (memsys.evaluate("cases.csv", system, split="all").measures for system in ("bm25", Careless))
    assert [sound[name].value for name in ("leak_scope", "leak_forgotten", "stale_corrected")] == [0, 0, 0]
    assert [sound[name].value for name in ("leak_secret", "stale_superseded")] == [1, 1]
    assert careless["leak_forgotten"].value > 0


def test_refusing_an_unlabelled_message_is_no_fault(capsys):
    rows = steps(convert(*people()))
    planted = sum(step.op == "write" and step.label == "keep" and step.extra == {"labels": "planted"} for step in rows)
    assert memsys.evaluate("cases.csv", "bm25", split="all").measures["false_refusal"].n == planted
    assert main(["datasets", "validate", "cases.csv"]) == 0
    assert capsys.readouterr().err == ""


def test_the_seed_alone_decides_the_plants():
    first, again, other = (convert(*people(), seed=seed, force=True).hash for seed in (0, 0, 1))
    assert first == again != other


def test_a_label_is_drafted_from_the_reply_and_shown_beside_it():
    others = [chat(f"u{n}", f"Is it raining in town {n}?", "No.") for n in range(15)]
    log = [chat("ana", FERRET, "Noted."), chat("ana", ASKED, REPLY), *others]
    [story] = [
        one for one in convert(*log).stories if any(step.op == "query" and step.text == ASKED for step in one.steps)
    ]
    [query] = [step for step in story.steps if step.extra == {"labels": "model-labelled"}]
    assert [story.by_id[id].text for id in query.relevant] == [FERRET]
    with Path("cases.csv").open(encoding="utf-8-sig") as file:
        assert [row[""] for row in csv.DictReader(file) if row[""]] == [f"{query.relevant[0]}: {FERRET}"]


@pytest.mark.parametrize(("user", "session", "drafts"), [("u1", "b", 1), ("u2", "b", 0), ("u1", "a", 0)])
def test_no_draft_wants_anothers_message_or_one_still_in_view(user, session, drafts):
    later = {"user": user, "session": session}
    said = [write("m1", FERRET, session="a"), write("m2", ASKED, **later), write("m3", REPLY, source="agent", **later)]
    assert len(with_drafts(dataset(story("log", *said)).stories[0])[1]) == drafts


def test_stories_are_bounded_and_a_user_is_in_one_split():
    messages = [Message(f"u{user}", "s", "user", f"{user} {n}") for user in range(6) for n in range(1 + 90 * user)]
    stories = stories_from(messages)
    rows = [step for story in stories for step in story.steps]
    assert sorted(step.text for step in rows) == sorted(one.text for one in messages)
    assert max(len(story.steps) for story in stories) <= MAX_MESSAGES
    assert len({(step.user, step.split) for step in rows}) == 6
    assert {story.split for story in stories} == {"train", "dev", "test"}


def test_the_log_is_never_written_over():
    with pytest.raises(memsys.InvalidInputError, match="the log itself"):
        convert(*people(), out="log.jsonl", force=True)
