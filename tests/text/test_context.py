"""Rendering passes over the hits that cannot fit, and over no others."""

from dataclasses import replace

from helpers import day, plain_records
from hypothesis import given
from hypothesis import strategies as st

from memsys import Config, Hit, Scope
from memsys.text import context
from memsys.text.tokens import count_tokens

CONFIG = Config.load("fast").context


def hits(count):
    return [Hit.of(record, 0.9, (), {}) for record in plain_records(Scope(user="ana"), count)]


@given(st.text() | st.text("abcd \n\t\u3000"))
def test_a_hit_is_shown_in_the_least_room_that_holds_it(text):
    only = [replace(hits(1)[0], text=text)]
    block = context.render(only, day(0), 10_000, CONFIG)
    assert context.render(only, day(0), count_tokens(block), CONFIG) == block != ""
    assert context.render(only, day(0), count_tokens(block) - 1, CONFIG) == ""


def test_hits_beyond_the_budget_are_not_written_out(monkeypatch):
    written, write = [], context._line
    monkeypatch.setattr(context, "_line", lambda hit, *rest: written.append(hit) or write(hit, *rest))
    block = context.render(hits(1000), day(0), 800, CONFIG)
    assert 10 < block.count("Locker") == len(written)
