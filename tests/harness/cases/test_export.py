import csv
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import dataset, query, save, story, write
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from memsys import InvalidInputError, export_cases
from memsys.cli import main
from memsys.harness.cases.formats.writing import write_cases
from memsys.harness.cases.sets.registry import load_dataset

FILES = ["out.csv", "out.xlsx", "out.jsonl"]
AWKWARD = ["=1+1", "'=1+1", "@SUM(A1)", "-5", "007", "'007", "1e5", "3 May", "TRUE", "_x000D_", "a\x1b[0m", '"a",\nb']


def texts_as_cases(texts):
    writes = [write(f"{n:03}", text) for n, text in enumerate(texts)]
    return story("007", *writes, query("q", "Which?", "000", must=["a|b", "[c"], team="=HQ"))


@pytest.mark.parametrize("name", ["fresh", "chats"])
@pytest.mark.parametrize("file", FILES)
def test_built_in_stories_read_back_the_same(name, file):
    cases = load_dataset(name)
    some = replace(cases, name="out", stories=cases.stories[:: len(cases.stories) // 3])
    write_cases(some, Path(file))
    assert load_dataset(file) == some


@pytest.mark.parametrize("file", FILES)
@settings(max_examples=12)
@given(st.lists(st.text("'=+-@ 01.,;|\"\t\n_xé年e", max_size=8).filter(str.strip), max_size=20))
def test_any_text_reads_back_the_same(file, texts):
    cases = dataset(texts_as_cases(AWKWARD + texts))
    write_cases(cases, Path(file))
    assert load_dataset(file).stories == cases.stories


def test_a_spreadsheet_is_given_text_and_no_formula():
    for file in FILES[:2]:
        export_cases(save(texts_as_cases(AWKWARD)), file)
    assert {cell.data_type for row in load_workbook("out.xlsx").active for cell in row if cell.value} == {"s"}
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["text"] for row in rows[:5]] == ["'=1+1", "''=1+1", "'@SUM(A1)", "'-5", "'007"]


def test_the_command_writes_a_split_and_keeps_edits(capsys):
    assert main(["datasets", "export", "chats", "out.csv", "--split", "test"]) == 0
    assert load_dataset("out.csv").hash == load_dataset("chats").select("test").hash
    Path("out.csv").write_text("edited")
    assert main(["datasets", "export", "chats", "out.csv"]) == 2
    assert "--force" in capsys.readouterr().err
    assert Path("out.csv").read_text() == "edited"


@pytest.mark.parametrize(("file", "cause"), [("out.xlsx", "row 2 .* Excel's limit"), ("out.txt", "must end in")])
def test_what_cannot_be_written_leaves_no_file(file, cause):
    with pytest.raises(InvalidInputError, match=cause):
        export_cases(save(texts_as_cases(["word " * 7000])), file)
    assert [path.name for path in Path().iterdir()] == ["cases.jsonl"]
