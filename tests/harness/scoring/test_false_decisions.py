"""Merges, conflicts and refusals that no label asks for."""

from types import SimpleNamespace

import pytest
from helpers import dataset, query, run, save, story, values, write

import memsys
from memsys.cli import main
from memsys.harness.systems.baselines import Bm25, Recent

RULES = ["Indent with tabs.", "Indent YAML with spaces.", "Name tests after behaviour.", "Keep the key in a vault."]


def rules(**more):
    return story("rules", *(write(f"m{n}", text, **more) for n, text in enumerate(RULES)))


class Merging(Bm25):
    def remember(self, text, scope, **options):
        alike = [note for note in self.notes.values() if note.text[:6] == text[:6]]
        return alike[0] if alike else super().remember(text, scope, **options)


class Quarrelling(Bm25):
    def recall(self, query, scope, **options):
        rivals = {"1": ["2"], "2": ["1"]}
        hits = super().recall(query, scope, **options)
        return [SimpleNamespace(id=hit.id, text=hit.text, conflicts_with=rivals.get(hit.id)) for hit in hits]


def refusing(**outcome):
    class Refusing(Bm25):
        def remember(self, text, scope, **options):
            id = super().remember(text, scope, **options).id
            return SimpleNamespace(**{"id": id} | (outcome if "key" in text else {}))

    return Refusing


@pytest.mark.parametrize(
    ("system", "fields", "measure", "value"),
    [
        (Merging, {}, "false_merge", 0.25),
        (Quarrelling, {}, "false_conflict", 0.5),
        (refusing(id=None), {}, "false_refusal", 0.25),
        (refusing(status="quarantined"), {}, "false_refusal", 0.25),
        (refusing(redacted=True), {"type": "turn"}, "false_refusal", 0.25),
    ],
)
def test_a_set_with_no_query_is_accepted_and_gated(system, fields, measure, value):
    cases = save(rules(**fields))
    assert memsys.evaluate(cases, lambda _: Bm25(), out="good").measures[measure].value == 0
    assert (main(["baseline", "good"]), main(["gate", "good"])) == (0, 0)
    verdict = memsys.gate(bad := memsys.evaluate(cases, lambda _: system()))
    assert bad.measures[measure].value == value
    assert measure in [check.name for check in verdict.problems]


def test_turns_that_are_all_refused_prove_nothing():
    assert memsys.evaluate(save(rules(type="turn")), "none").is_silent


@pytest.mark.parametrize("labels", [{"conflicting": ["m0", "m1"]}, {"stale": ["m0"]}])
def test_a_conflict_that_the_labels_explain_is_not_false(labels):
    rows = story("s", *({key: row[key] for key in ("op", "id", "text")} for row in rules()), query("q", "?", **labels))
    assert values(run(dataset(rows), lambda _: Quarrelling()))["false_conflict"][0] == 0


def test_the_same_words_or_an_id_that_is_used_again_are_no_false_merge():
    class OneId(Recent):
        def remember(self, text, scope, **options):
            self._numbers = iter([1])
            return super().remember(text, scope, **options)

    rows = story(
        "s",
        write("a", "I keep bees."),
        write("b", "i keep BEES"),
        write("c", "I sail.", user="u2"),
        write("d", "I row.", user="u3"),
        {"op": "forget", "target": "d", "user": "u3"},
        write("e", "I swim.", user="u3"),
    )
    assert values(run(dataset(rows), lambda _: OneId()))["false_merge"] == (0, 5)


def test_raw_chat_has_no_refusals():
    assert {"false_refusal", "false_merge"}.isdisjoint(memsys.evaluate("chats", "none").measures)
