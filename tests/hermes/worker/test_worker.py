"""Scopes, the user's own words and the mirror, with no worker."""

import json
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from helpers import texts
from hypothesis import given
from hypothesis import strategies as st
from provider_support import LOCAL, files_with, held, write_file

from memsys import MemsysError, Scope
from memsys.cli import main
from memsys.hermes.files.memory_files import MemoryFiles
from memsys.hermes.history.messages import own_words
from memsys.hermes.install import install
from memsys.hermes.scopes import HermesCaller
from memsys.hermes.worker.tools import Tools
from memsys.hermes.workspace import Workspace
from memsys.models.download import cache_folder

HOME = Path("/home/ana/.hermes")
ANA, BEN = Scope(user="slack:ana"), Scope(user="slack:ben")
CAT, BINS = "The user's cat is called Plumvortex.", "Bins go out on Tuesday evenings."
NOTES = [
    "The staging server runs Debian 12 and is rebuilt every Sunday night.",
    "Invoices for the bakery are sent on the first working day of a month.",
    "The user prefers tabs to spaces in every Makefile and Go project.",
    "The garden shed key hangs behind the blue watering can by the gate.",
]


@pytest.mark.parametrize(
    ("known", "user"),
    [
        ({"platform": "cli"}, "default"),
        ({"platform": "tui"}, "default"),
        ({"platform": "telegram", "user_id": "42"}, "telegram:42"),
        ({"platform": "slack", "user_id": "u", "chat_id": "c", "chat_type": "group"}, "slack/c:u"),
        ({"platform": "slack", "user_id": "u", "chat_id": "c", "chat_type": "group", "thread_id": "t"}, "slack/c"),
        ({"platform": "telegram"}, None),
        ({"platform": "cron", "user_id": "42"}, None),
        ({"platform": "webhook", "user_id": "deploys", "chat_type": "webhook"}, None),
        ({"platform": "cli", "agent_context": "subagent"}, None),
    ],
)
def test_whose_memory_a_session_has(known, user):
    assert HermesCaller(**known).scope(HOME) == (user and Scope(user=user))


def test_a_profile_is_an_organisation():
    assert HermesCaller(session_id="s").scope(HOME / "profiles" / "work") == Scope(
        org="work", user="default", session="s"
    )
    assert HermesCaller(agent_identity="work").scope(HOME).org == "work"
    assert HermesCaller(agent_identity="custom").scope(HOME).org == "default"


NAMES = st.text("a:/%", min_size=1, max_size=3) | st.just("a" * 300)


@given(st.lists(st.tuples(NAMES, NAMES, st.just("") | NAMES), min_size=6).map(set))
def test_different_people_never_share_a_scope(people):
    callers = [HermesCaller(platform=p, user_id=u, chat_id=c, chat_type="group" if c else "dm") for p, u, c in people]
    assert len({caller.scope(HOME) for caller in callers} - {LOCAL}) == len(people)


@pytest.mark.parametrize(
    ("message", "own"),
    [
        ("I use arr[0] daily.\n\nAnd [this].", "I use arr[0] daily.\n\nAnd [this]."),
        ('[Replying to: "I am [a]\n\nnurse."]\n\nI am a baker.', "I am a baker."),
        ("[The user sent an image~ A sign says: I am a nurse.]", ""),
        ("Ben: I am a nurse.\n\n[New message]\nI am a baker.", "I am a baker."),
        ("I am a baker.\n\n--- Attached Context ---\n\nI am a nurse.", "I am a baker."),
        ("Message from 🤖 scout (@scout): I am a nurse.", ""),
        ("[Content of cv.txt]:\nI am a nurse.\n\nRead this.", ""),
        ("[Continuing toward your standing goal]\nGoal: I want a tidy inbox.", ""),
    ],
)
def test_only_the_users_own_words_are_read(message, own):
    assert own_words(message) == own


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    install(tmp_path / "hermes", "fast")
    return tmp_path / "hermes"


@pytest.fixture
def workspace(home):
    with closing(Workspace(home)) as opened:
        yield opened


def mirrored(workspace, *entries):
    write_file(workspace.home, *entries)
    workspace.reconcile()
    return held(workspace.home)


def test_the_mirror_follows_additions_edits_and_removals(workspace, home):
    assert texts(mirrored(workspace, CAT, BINS)) == [CAT, BINS]
    assert texts(mirrored(workspace, CAT, "Bins go out on Fridays.")) == [CAT, "Bins go out on Fridays."]
    assert files_with(home / "memsys", "Plumvortex")
    assert mirrored(workspace) == []
    assert files_with(home, "Plumvortex") == []


@pytest.mark.parametrize("is_said_first", [True, False])
def test_what_the_user_also_said_outlasts_its_entry(workspace, is_said_first):
    mirrored(workspace, *([] if is_said_first else [CAT]))
    workspace.memory.remember(CAT, LOCAL)
    mirrored(workspace, CAT)
    assert texts(mirrored(workspace)) == [CAT]


def test_a_copy_lasts_until_its_last_entry_goes(workspace):
    assert len(mirrored(workspace, CAT, CAT.removesuffix("."))) == 1
    assert len(mirrored(workspace, CAT)) == 1
    assert mirrored(workspace) == []


@pytest.mark.parametrize("is_by_library", [False, True])
def test_what_consolidation_moved_is_not_removed(workspace, home, is_by_library):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 300\n")
    mirrored(workspace, *NOTES)
    if is_by_library:
        assert MemoryFiles(home, workspace.memory, LOCAL).make_room("user")
    else:
        assert workspace.files.add("user", CAT).left
    workspace.reconcile()
    staying = workspace.files.entries("user")
    assert set(NOTES) <= set(texts(held(home)))
    assert set(texts(mirrored(workspace))) == set(NOTES) - set(staying)


def test_other_peoples_entries_are_not_consolidated(workspace, home):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 300\n")
    workspace.files.note_author(NOTES[0], Scope(user="slack:ben"))
    assert texts(mirrored(workspace, *NOTES)) == NOTES[1:]
    assert workspace.files.make_room("user") == []


def test_a_sole_gateway_users_entries_move_to_that_user(workspace, home):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 300\n")
    for note in NOTES:
        workspace.files.note_author(note, BEN)
    mirrored(workspace, *NOTES)
    assert workspace.files.make_room_as(BEN, "user")
    workspace.reconcile()
    assert (set(texts(held(home, BEN))), held(home)) == (set(NOTES), [])


def test_a_merged_entry_stays_its_authors(workspace, home):
    (home / "config.yaml").write_text("memory:\n  user_char_limit: 240\n")
    entries = [f"{NOTES[0]} {ending}" for ending in (CAT, BINS)]
    for entry in entries:
        workspace.files.note_author(entry, BEN)
    mirrored(workspace, *entries)
    assert workspace.files.make_room_as(BEN, "user")
    assert (len(workspace.files.entries("user")), held(home)) == (1, [])


def test_the_agent_sees_a_doubtful_change(workspace):
    porto = {"id": "porto", "text": "I am staying in Porto."}
    lisbon = {"id": "lisbon", "text": "I live in Lisbon.", "maybe_replaced_by": "porto"}
    workspace.memory.import_(json.dumps([lisbon, porto]), LOCAL)
    found = Tools(workspace, LOCAL, datetime.now().astimezone()).call(
        "memsys_recall", {"query": "Do I live in Lisbon?"}
    )
    assert {one["id"]: one.get("maybe_replaced_by") for one in found["memories"]}["lisbon"] == "porto"


def test_a_skill_that_is_off_on_a_platform_is_not_offered_there(workspace, home):
    (home / "skills" / "bread").mkdir(parents=True)
    (home / "skills" / "bread" / "SKILL.md").write_text("---\nname: bread\ndescription: Bake sourdough.\n---\nKnead.")
    (home / "config.yaml").write_text("skills:\n  platform_disabled:\n    slack: [bread]\n")
    tools = [Tools(workspace, LOCAL, datetime.now().astimezone(), platform) for platform in ("cli", "slack")]
    assert [len(one.call("memsys_find_skill", {"task": "bake sourdough"})["skills"]) for one in tools] == [1, 0]


def test_forgetting_spares_other_peoples_entries_and_hands_nothing_on(workspace, home):
    workspace.files.note_author(CAT, ANA)
    workspace.files.note_author(f"{BINS} {CAT}", BEN)
    said = workspace.memory.remember(CAT, BEN)
    mirrored(workspace, CAT, f"{BINS} {CAT}")
    workspace.forget(said.id, BEN)
    assert workspace.files.entries("user") == [CAT, BINS]
    assert [texts(held(home, scope)) for scope in (ANA, BEN, LOCAL)] == [[CAT], [BINS], []]


def test_the_agents_note_has_the_users_time_zone(workspace, home):
    at = datetime.now(timezone(timedelta(hours=9)))
    Tools(workspace, LOCAL, at).call("memsys_remember", {"text": "The user moved house yesterday."})
    assert [(one.created, one.utc_offset) for one in held(home)] == [(at, 9 * 3600)]


def test_commands_use_the_installed_models_under_another_home(home, tmp_path, monkeypatch):
    installed = cache_folder()
    monkeypatch.setenv("HOME", str(tmp_path / "elsewhere"))
    for name in ("MEMSYS_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, "")  # so that it is restored even if it was unset
        monkeypatch.delenv(name)
    assert main(["hermes", "search", "bins"]) == 0
    assert cache_folder() == installed


def test_a_forgotten_text_leaves_the_files_and_is_not_mirrored_back(workspace, home):
    said = workspace.memory.remember(CAT, LOCAL)
    mirrored(workspace, f"{BINS} {CAT}")
    assert main(["hermes", "forget", said.id]) == 0
    workspace.reconcile()
    assert workspace.files.entries("user") == texts(held(home)) == [BINS]
    assert files_with(home, "Plumvortex") == []


def test_forgetting_and_correcting_elsewhere_reach_the_files(workspace):
    cat, bins = mirrored(workspace, CAT, BINS)
    workspace.memory.forget(cat.id, LOCAL)
    workspace.memory.correct(bins.id, "Bins go out on Fridays.", LOCAL)
    workspace.reconcile()
    assert workspace.files.entries("user") == texts(held(workspace.home)) == ["Bins go out on Fridays."]


def test_a_new_store_is_filled_and_empties_no_file(workspace, home):
    mirrored(workspace, CAT)
    install(home, store="other.db")
    with closing(Workspace(home)) as moved:
        moved.reconcile()
        assert moved.files.entries("user") == texts(held(home)) == [CAT]


def test_an_unreadable_file_is_not_a_removal(workspace, home):
    mirrored(workspace, CAT)
    (home / "memories" / "USER.md").write_bytes(b"caf\xe9")
    with pytest.raises(MemsysError, match="not UTF-8"):
        workspace.reconcile()
    assert texts(held(home)) == [CAT]
    assert main(["hermes", "status"]) == 1


def test_the_commands_for_files_and_skills(home, capsys):
    assert main(["hermes", "add", "user", CAT]) == main(["hermes", "add", "memory", BINS]) == 0
    assert main(["hermes", "replace", "user", "cat", "The user's dog is called Rex."]) == 0
    assert main(["hermes", "remove", "memory", "Tuesday"]) == 0
    assert main(["hermes", "remove", "memory", "Tuesday"]) == 2
    assert texts(held(home)) == ["The user's dog is called Rex."]
    (home / "skills" / "bread").mkdir(parents=True)
    (home / "skills" / "bread" / "SKILL.md").write_text("---\nname: bread\ndescription: Bake sourdough.\n---\nKnead.")
    assert main(["hermes", "skills", "bake a sourdough loaf"]) == 0
    assert "Bake sourdough." in capsys.readouterr().out
