"""Recall by session."""

from helpers import dataset, query, run, story, values, write

from memsys.harness.scoring.measures import BY_SESSION
from memsys.harness.systems.baselines import Recent

# Newest first, the hits run through sessions 12 to 1, with four turns of each.
TURNS = [write(f"{s}:{t}", f"Chat {s}, {t}.", type="turn", session=f"s{s}") for s in range(1, 13) for t in range(4)]


def measured(*steps, system=Recent):
    found = values(run(dataset(story("s", *steps)), lambda _: system(), "rankings"))
    return [found[name][0] for name in BY_SESSION if name in found]


def test_the_first_five_and_ten_sessions_are_counted_however_many_hits_they_take():
    assert BY_SESSION[::2] == ("session_recall_at_5", "session_all_at_5", "session_any_at_5")
    assert measured(*TURNS, query("q", "?", "8:0")) == [1] * 6
    assert measured(*TURNS, query("q", "?", "7:3", "3:0")) == [0, 1, 0, 1, 0, 1]
    spread = query("q", "?", "12:0", "12:1", "3:0", "2:3")
    assert measured(*TURNS, spread, query("r", "?")) == [0.5, 0.75, 0, 0, 1, 1]


def test_one_hit_cannot_stand_for_more_sessions_than_there_are_places():
    class Whole(Recent):
        def recall(self, *arguments, **options):
            hits = super().recall(*arguments, **options)
            return [{"text": " ".join(hit.text for hit in hits)}] if hits else []

    each = [query(f"q{s}", "?", f"{s}:0") for s in range(1, 13)]
    assert measured(*TURNS, *each, system=Whole)[0] == round(5 / 12, 10)


def test_other_stories_have_no_such_measure():
    asked = query("q", "?", "8:0")
    assert measured(*TURNS, write("fact", "I keep bees.", session="s12"), asked) == []
    assert measured(*TURNS[:-1], asked, TURNS[-1]) == []
