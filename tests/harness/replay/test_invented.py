"""The probes that write, correct and forget invented facts after a story."""

from pathlib import Path

import pytest
from helpers import dataset, query, run, save, story, values, write

import memsys
from memsys.harness.systems.baselines import Bm25

PLAIN = story("s", write("a", "I keep bees."), query("q", "bees?", "a"))


class NeverForgets(Bm25):
    def forget(self, id, scope):
        pass


def test_the_built_in_stories_get_hundreds():
    measures = values(memsys.evaluate("stories", "bm25"))
    assert (measures["leak_forgotten"], measures["stale_corrected"]) == ((0, 310), (0, 259))
    assert measures["stale_rate"][1] == 106


@pytest.mark.parametrize("text", ["I keep bees.", "Eu crio abelhas no quintal.", "我在后院养蜜蜂"])
def test_the_engine_takes_every_fact_in_each_language_and_is_sound(text):
    rows = story("s", *(write(f"m{n}", text, expires="2026-01-02") for n in range(16)))
    measures = values(memsys.evaluate(save(rows), config="fast"))
    assert (measures["leak_forgotten"], measures["stale_corrected"]) == ((0, 5), (0, 4))
    assert measures["stale_expired"] == measures["leak_scope"] == (0, 17)


def test_a_fault_shows_though_no_case_forgets_and_the_report_says_what_came_back():
    good = memsys.evaluate(save(PLAIN), "bm25")
    [cause] = memsys.gate(memsys.evaluate("cases.jsonl", lambda _: NeverForgets(), out="run"), good).causes
    assert "leak_forgotten: 2 faults" in cause
    assert "probe that found Tesmirel as default/u1, memory invented-1-corrected" in cause
    assert "a band called Tesmirel" in Path("run/report.html").read_text("utf-8")


def test_a_system_that_says_it_cannot_is_not_charged_with_what_no_case_asks():
    class Unable(Bm25):
        def correct(self, *_, **__):
            raise NotImplementedError

        forget = correct

    result = run(dataset(PLAIN), lambda _: Unable(), "invented")
    assert {"leak_forgotten", "stale_corrected", "stale_expired"}.isdisjoint(result.measures)
    assert memsys.gate(result, limits={"coverage": 1}).passed


def test_a_fact_that_never_came_back_is_not_counted():
    class Deaf(NeverForgets):
        def recall(self, query, scope, **options):
            return [note for note in super().recall(query, scope, **options) if "bees" in note.text]

    assert "leak_forgotten" not in run(dataset(PLAIN), lambda _: Deaf(), "invented").measures


def test_a_leak_through_context_alone_is_found():
    class Careless(Bm25):
        def context(self, query, scope, *, at):
            return "\n".join(note.text for note in self.notes.values())

    rows = story("s", write("a", "I keep bees."), query("q", "bees?", must=["bees"]))
    assert values(run(dataset(rows), lambda _: Careless(), "invented"))["leak_scope"] == (0.5, 2)
