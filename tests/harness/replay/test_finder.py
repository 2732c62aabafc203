from hypothesis import given
from hypothesis import strategies as st

from memsys.harness.replay.finder import Finder


@given(st.text("ab我", max_size=40), st.randoms(use_true_random=True))
def test_it_finds_what_trying_each_string_finds(text, random):
    strings = {"".join(random.choices("ab我", k=random.randrange(12))) for _ in range(150)} | {text[3:20], text}
    assert Finder(strings).within(text) == {string for string in strings if string in text}
