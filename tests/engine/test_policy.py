"""Gradual rollout by organisation."""

import json
from dataclasses import replace
from pathlib import Path

from helpers import everything

from memsys import Config, Memory
from memsys.cli import main

CARD = "My card number is 4111 1111 1111 1111."


def with_policy(**policy):
    return Memory.open("memory.db", Config.load("fast").replace({"orgs": {"acme": policy}}))


def test_a_policy_turns_types_and_levels_off_for_writing_and_for_what_is_stored(fast, me):
    fast.remember("I keep bees.", me)
    fast.remember(CARD, me, type="preference", consent=True)
    with with_policy(types=["preference"], max_sensitivity="sensitive") as memory:
        assert memory.remember("I play the cello.", me).reason == "policy"
        assert memory.remember(CARD, me, type="preference", consent=True).reason == "policy"
        assert memory.remember("I prefer window seats.", me, type="preference").id
        assert everything(memory, me, max_sensitivity="restricted") == ["I prefer window seats."]
        assert everything(memory, me, types=["fact"]) == []
        assert memory.remember("I play the cello.", replace(me, org="other")).id


def test_shadow_mode_writes_and_measures_but_gives_nothing(fast, me, capsys):
    with with_policy(shadow=True) as memory:
        assert memory.remember("I live in Porto.", me).status == "stored"
        assert (memory.recall("Where do I live?", me), memory.context("Where do I live?", me)) == ([], "")
        memory.recall("What is my shoe size?", me)
    main(["audit", "--org", "acme", "--json"])
    counts = {row["effect"]: row["count"] for row in json.loads(capsys.readouterr().out)}
    assert counts == {"added": 1, "withheld": 2, "nothing": 1}
    assert everything(fast, me) == ["I live in Porto."]


def test_a_named_organisation_inherits_what_it_does_not_change(me):
    Path("c.toml").write_text(
        'extends = "fast"\n[policy]\ntypes = []\nshadow = true\n'
        '[orgs.acme]\nshadow = false\n[orgs.open]\ntypes = ["fact"]'
    )
    config = Config.load("c.toml").replace({"recall": {"threshold": 0.2}})
    Path("saved.toml").write_text(config.to_toml())
    with Memory.open("memory.db", "saved.toml") as memory:
        scopes = [replace(me, org=org) for org in ("acme", "other", "open")]
        assert [memory.remember("I keep bees.", scope).reason for scope in scopes] == ["policy", "policy", "new"]
        assert everything(memory, scopes[2]) == []
