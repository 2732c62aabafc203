from hypothesis import example, given
from hypothesis import strategies as st

from memsys.harness.replay.finder import Finder

LETTERS = st.sampled_from("ab我🐈\0\ud83d")


@given(st.lists(LETTERS, max_size=40).map("".join), st.lists(st.lists(LETTERS, max_size=4).map("".join), max_size=80))
@example("ab", [])
@example("ab", [""])
@example("a🐈我b", ["🐈我", "我b", "a", "ba"])
def test_it_finds_what_trying_each_string_finds(text, strings):
    assert Finder(strings).within(text) == {string for string in strings if string in text}


def test_a_very_long_string_is_found_only_whole():
    long = "bees and tea " * 100_000
    assert Finder([long, f"{long}!", "tea"]).within(f"a {long}.") == {long, "tea"}
