"""`compare`: its tests, what it refuses, its slices and its files."""

import csv
import html
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import EVERYTHING, dataset, query, run, save, story, write
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy.stats import binomtest

import memsys
from memsys import InvalidInputError
from memsys.cli import main
from memsys.harness.results.compare import compare_and_save
from memsys.harness.results.comparison.plot import draw
from memsys.harness.results.comparison.significance import adjust, paired_test
from memsys.harness.systems.baselines import Bm25, Nothing, Recent

NAMES = [
    "=HYPERLINK(1)",
    r"\input{x} 5% a_b & $c #1 ~^",
    '[1] <b>x</b> | y \\| z -- `q` "r"',
    "*bold* _it_ [a](http://a.example) ação",
]


def cases(stories=8, queries=1, **more):
    """Each story has a query that only bm25 answers, and one that `recent` answers too."""
    return [
        row
        for n in range(stories)
        for row in story(
            f"s{n}",
            write("bees", f"I keep {n} bees."),
            *(write(f"f{m}", f"Filler number {m}.") for m in range(5)),
            write("cat", "My cat is Miso."),
            *(query(f"old{m}", "bees", "bees", **{"age": "old"} | more) for m in range(queries)),
            query("new", "cat", "cat", age="new"),
        )
    ]


def made(system, rows=None, name=None, **provenance):
    result = run(dataset(rows or cases()), lambda _: system())
    result.provenance = result.provenance.model_copy(update={"name": name or system.__name__} | provenance)
    return result


@pytest.fixture(scope="module")
def three():
    return made(Recent), made(Bm25), made(Nothing)


def test_wins_ties_losses_and_p_by_hand(three):
    table = memsys.compare(*three, measures=["coverage", "leak_scope"])
    row = table.loc["coverage"]
    assert row[["Recent", "Bm25", "Nothing", "Bm25 change"]].tolist() == [0.5, 1, 0, 0.5]
    assert row[["Bm25 wins", "Bm25 ties", "Bm25 losses", "Nothing wins", "Nothing losses"]].tolist() == [8, 0, 0, 0, 8]
    assert row["Bm25 p"] == row["Bm25 p_adjusted"] == 2 / 2**8
    assert table.loc["leak_scope", ["Bm25 ties", "Bm25 p", "Bm25 p_adjusted"]].tolist() == [8, 1, 1]


def test_less_is_a_win_where_lower_is_better(three):
    assert memsys.compare(*three).loc["lost", ["Bm25 wins", "Bm25 losses", "Nothing losses"]].tolist() == [8, 0, 8]


def test_many_queries_of_few_stories_prove_nothing():
    rows = cases(stories=3, queries=40)
    table = memsys.compare(made(Recent, rows), made(Bm25, rows), out="table.md")
    assert table.loc["coverage", "Bm25 p"] == 0.25
    assert "no p can be below 0.25" in Path("table.md").read_text("utf-8")


COUNTS = st.integers(0, 4).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total)))


@given(st.lists(st.tuples(COUNTS, COUNTS), max_size=6))
def test_p_is_the_share_of_swaps_that_are_as_far_apart(stories):
    pairs = np.array([((1, 2), (1, 2)), *stories], float)

    def gap(swaps):
        sums = sum(pair[::-1] if swap else pair for pair, swap in zip(pairs, swaps, strict=True))
        return abs(sums[0, 0] / sums[0, 1] - sums[1, 0] / sums[1, 1])

    gaps = [gap(swaps) for swaps in product((False, True), repeat=len(pairs))]
    expected = np.mean([one >= gaps[0] - 1e-9 for one in gaps])
    assert paired_test("precision", pairs[:, 0], pairs[:, 1], 0).p == pytest.approx(expected)


def outcomes(wins, losses):
    after = np.array([[1, 1]] * wins + [[0, 1]] * losses, float)
    return paired_test("coverage", np.c_[1 - after[:, 0], after[:, 1]], after, 0)


def test_sampled_swaps_agree_with_the_sign_test():
    assert outcomes(37, 23).p == pytest.approx(binomtest(37, 60).pvalue, abs=0.01)


def test_a_lucky_test_among_many_is_no_finding():
    tests = [outcomes(6, 0), outcomes(9, 0), *(outcomes(3, 3) for _ in range(8))]
    assert adjust(tests) == 10
    assert [test.p_adjusted for test in tests[:3]] == pytest.approx([10 / 2 * 2 / 2**6, 10 * 2 / 2**9, 1])
    assert tests[0].p < 0.05
    assert [test.is_significant for test in tests[:2]] == [False, True]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"k": 10}, "`k`: Bm25 has 5, Recent has 10"),
        ({"max_tokens": 200}, "token budget: Bm25 has none, Recent has 200"),
        ({"distractors": 30}, "number of distractors"),
        ({"rows": EVERYTHING}, "no story in common, by content: Bm25 has 8 stories of cases"),
    ],
)
def test_unequal_runs_are_refused(three, other, message):
    with pytest.raises(InvalidInputError, match=message):
        memsys.compare(three[1], made(Recent, **other), out="tables")
    assert not Path("tables").exists()


def test_what_weakens_a_comparison_is_said_and_saved(three, capsys):
    class Down(Bm25):
        def recall(self, *_, **__):
            raise ConnectionError

    renamed = [row | {"case": f"other {row['case']}"} for row in cases(6)]
    runs = made(Bm25, renamed, cached=True), three[0], made(Down), three[2]
    table = memsys.compare(*runs, measures=["coverage", "context_tokens"], out="table.tex")
    assert table.loc["coverage", "Recent losses"] == 6
    assert table.loc["context_tokens"].dropna().to_dict() == {"Bm25": runs[0].cost["context_tokens"]}
    for text in (capsys.readouterr().err, Path("table.tex").read_text()):
        assert all(words in text for words in ("Only the 6 stories", "calls failed", "In Nothing, no memory"))
    times = memsys.compare(made(Bm25, cached=True), three[0], measures="recall_ms_p50")
    assert times.loc["recall_ms_p50"].dropna().index.tolist() == ["Recent"]
    assert "Times are left out for Bm25" in capsys.readouterr().err


def test_no_label_hides_another():
    table = memsys.compare(*(made(Bm25, cases(1), name) for name in ("a", "b", "b p")))
    assert table.columns.is_unique


def test_slices_are_compared_and_corrected_together(three):
    table = memsys.compare(*three, by=" Age", measures=["coverage"])
    assert table.index.names == ["age", "measure"]
    assert table.loc[("old", "coverage"), ["Recent", "Bm25", "Bm25 wins", "Nothing ties"]].tolist() == [0, 1, 8, 8]
    assert table.loc[("new", "coverage"), ["Recent", "Bm25", "Bm25 ties", "Nothing losses"]].tolist() == [1, 1, 8, 8]
    assert compare_and_save(three, "age", ["coverage"], None)[0].tests == 2


def test_slices_that_hold_other_queries_are_refused(three):
    swapped = [row | {"age": {"old": "new", "new": "old"}[row["age"]]} if "age" in row else row for row in cases()]
    with pytest.raises(InvalidInputError, match="differ in 'age'"):
        memsys.compare(three[0], made(Bm25, swapped), by="age")


def test_the_command_takes_many_runs_and_writes_every_format(capsys):
    for system in ("recent", "bm25", "none"):
        memsys.evaluate(save(cases()), system, out=system, probes=False)
    odd = shutil.copytree("none", r"$\b$")  # Matplotlib would fail on it as a formula
    assert main(["compare", "recent", "bm25", odd, "--by", "age", "--measure", "coverage", "--out", "tables"]) == 0
    assert "age: old (8 stories)" in capsys.readouterr().out
    starts = {"md": b"8 stories", "csv": b"\xef\xbb\xbfslice,", "tex": b"%", "png": b"\x89PNG", "pdf": b"%PDF"}
    for suffix, start in (starts | {"svg": b"<?xml"}).items():
        assert Path(f"tables/comparison.{suffix}").read_bytes().startswith(start)
    with Path("tables/comparison.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["slice"], row["measure"], row["run"]): row for row in csv.DictReader(file)}
    assert [float(rows["old", "coverage", "bm25"][name]) for name in ("value", "n", "change", "wins")] == [1, 8, 1, 8]
    assert r"| bm25 | **1.000**\* |" in Path("tables/comparison.md").read_text("utf-8")
    Path("none/slices.jsonl").write_text("{")
    for flags, message in (
        (["--out", "table.xlsx"], "a file that ends in one of .md"),
        (["--measure", "recall"], "a measure must be one of precision"),
        (["--measure", "context_right"], "none of these runs has a comparable figure for context_right"),
        (["--by", "colour"], "no column 'colour' to slice by; it has age, case"),
        (["none", "--by", "age"], "none has no readable slices.jsonl"),
    ):
        assert main(["compare", "recent", "bm25", *flags]) == 2
        assert message in capsys.readouterr().err


def test_the_plot_has_each_run_at_its_figures():
    runs = [made(system, EVERYTHING, name) for system, name in ((Bm25, "_a"), (Recent, "b"))]
    figure = draw(compare_and_save(runs, None, ["mrr"], None)[0])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_a", "b"]
    for axes, price in zip(figure.axes, ("leak_rate", "stale_rate", "context_tokens", "recall_ms_p50"), strict=True):
        figures = [{name: one.value for name, one in result.measures.items()} | result.cost for result in runs]
        assert [tuple(line.get_xydata()[0]) for line in axes.lines] == [(one[price], one["mrr"]) for one in figures]


def test_with_nothing_to_plot_no_earlier_plot_stays(capsys):
    runs = [made(system, story("s", write("a", "I keep bees."))) for system in (Bm25, Recent)]
    Path("tables").mkdir()
    Path("tables/comparison.png").touch()
    memsys.compare(*runs, out="tables")
    assert {path.suffix for path in Path("tables").iterdir()} == {".md", ".csv", ".tex"}
    assert "no plot" in capsys.readouterr().err
    with pytest.raises(InvalidInputError, match="no plot"):
        memsys.compare(*runs, out="plot.png")


def save_with_odd_names(out):
    rows = cases(2, age=NAMES[1])
    memsys.compare(*(made(Bm25, rows, name) for name in NAMES), by="age", measures=["coverage"], out=out)
    return Path(out).read_text("utf-8-sig")


def test_names_stay_text_in_every_table():
    page = MarkdownIt("commonmark").enable("table").render(save_with_odd_names("table.md"))
    assert [name for name in NAMES if f"<td>{html.escape(name)}</td>" not in page] == []
    rows = list(csv.DictReader(save_with_odd_names("table.csv").splitlines()))
    assert {row["run"] for row in rows} == {f"'{NAMES[0]}", *NAMES[1:]}
    escaped = r"\textbackslash{}input\{x\} 5\% a\_b \& \$c \#1 \textasciitilde{}\textasciicircum{} & 1.000 \\"
    assert escaped in save_with_odd_names("table.tex").splitlines()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler")
def test_the_latex_compiles_and_shows_the_names():
    save_with_odd_names("table.tex")
    packages = r"\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,graphicx}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}\input{{table}}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], check=True, capture_output=True, text=True).stdout
    assert [name for name in NAMES if name not in text] == []
