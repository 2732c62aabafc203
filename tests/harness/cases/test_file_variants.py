"""A file as people save it gives the stories of a clean one, or an error that says why not."""

import codecs
import re
from datetime import UTC, date, datetime
from pathlib import Path
from unicodedata import normalize

import pytest
from helpers import dataset, query, save, story, write
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.worksheet.cell_range import CellRange

from memsys import InvalidInputError
from memsys.harness.cases.formats.times import read_time
from memsys.harness.cases.sets.registry import load_dataset

HEADER = "case,op,at,user,id,text"
PORTUGUESE = ["Moro em São Paulo.", "Não bebo café.", "A reunião é às três.", "O João mudou-se para Belém."]
SIMPLIFIED = ["我住在上海。", "我不吃香菜。", "我下周去成都出差。", "我的猫叫小白。"]
TRADITIONAL = ["我住在台北。", "我不喝咖啡。", "我下週要去高雄出差。", "許先生的功課很多。"]


def table(*texts, times=None):
    times = times or ["2026-01-05"] * len(texts)
    rows = (f's,write,"{at}",u1,m{n},{text}' for n, (at, text) in enumerate(zip(times, texts, strict=True)))
    return "\r\n".join([HEADER, *rows])


def load(content, name="cases.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(name)


def dated(*times):
    return load(table(*["note"] * len(times), times=times))


def workbook(rows, change=lambda sheet: None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save("cases.xlsx")
    return load_dataset("cases.xlsx")


@pytest.mark.parametrize(
    ("texts", "codec"),
    [
        (PORTUGUESE, "cp1252"),
        (PORTUGUESE, "mac-roman"),
        (["I don’t pay €5.", "Lunch at the café."], "cp1252"),
        (SIMPLIFIED, "gb18030"),
        (TRADITIONAL[:3], "gb18030"),
        (["我今天很高兴😀，因为要放假了。"], "gb18030"),
        ([*TRADITIONAL, "謝謝～"], "cp950"),
        (["Я живу в Москве."], "cp1251"),
        (["私は東京に住んでいます。"], "cp932"),
        (["나는 서울에 살고 있습니다."], "cp949"),
        (["Mieszkam w Łodzi i lubię żółty ser."], "cp1250"),
    ],
)
def test_a_code_page_is_read_and_announced(texts, codec, capsys):
    assert load(table(*texts).encode(codec)).stories == load(table(*texts)).stories
    assert capsys.readouterr().err.count(f"was read as {codec}") == 1


@pytest.mark.parametrize(
    ("texts", "codec"),
    [(PORTUGUESE, "cp1252"), (PORTUGUESE, "mac-roman"), (SIMPLIFIED, "gbk"), (TRADITIONAL, "cp950")],
)
def test_a_single_sentence_is_read_right(texts, codec):
    assert [load(table(text).encode(codec)).stories[0].steps[0].text for text in texts] == texts


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("count", [1, 300])
def test_mixed_encodings_are_refused(start, count):
    with pytest.raises(InvalidInputError, match=f"row {count + 2}: damaged, or in a mix of encodings"):
        load(start + table(*["São Paulo"] * count).encode() + "\ns,write,2026-01-06,u1,b,Belém e eu".encode("cp1252"))


def test_utf8_is_read_whatever_it_begins_with_or_declares(capsys):
    for title in ("BM25 cases", "ID3 tags", "%PDF-notes", '<meta charset="cp1251">'):
        for texts in (PORTUGUESE, ["I keep bees."]):
            assert load(f"{title}\n{table(*texts)}").stories == load(table(*texts)).stories
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.encode("utf-32"),
        lambda text: text.encode("utf-16-be"),
        lambda text: normalize("NFD", text),
        lambda text: "sep=;\r\n" + text.replace(",", ";"),
        lambda text: f"```csv\n{text}\n```\n",
        lambda text: text.replace("write", "Ｗrite.").replace("case", "ＣＡＳＥ"),
        lambda text: text.replace(",m0,", ',="m0",'),
    ],
)
def test_other_ways_to_save_a_table(change, capsys):
    clean = table(*PORTUGUESE, *SIMPLIFIED)
    assert load(change(clean), "cases.txt").stories == load(clean).stories
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "written",
    [
        *("25/03/2026 14:30", "3/25/2026 2:30:00 PM", "25.03.2026, 14:30", "3/25/26 14:30", "2026/3/25 14:30"),
        *("25-Mar-26 14:30", "Wednesday, March 25th, 2026 at 2:30 p.m.", "25 de março de 2026 às 14h30"),
        *("2026年3月25日 下午2:30", "２０２６年０３月２５日 星期三 14时30分", "2026/03/25 (Wed) 14:30"),
        *("46106.60417", "46106,6041666667", "1774449000", "1774449000000", "2026-03-25 14:30:00 UTC"),
    ],
)
def test_every_way_to_write_a_time_gives_the_same_hash(written):
    assert dated(written).hash == dated("2026-03-25T14:30:00Z").hash


@given(
    st.datetimes(datetime.fromisoformat("1971-01-01"), datetime.fromisoformat("2068-01-01")),
    st.sampled_from(["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M", "%B %d, %Y %I:%M%p", "%Y.%m.%d %Hh%M"]),
    st.sampled_from(["", "UTC"]),
    st.sampled_from(["", "+08:00", "-03:30"]),
)
def test_a_time_survives_being_written(moment, form, zone, offset):
    expected = datetime.fromisoformat(moment.isoformat(timespec="minutes") + (offset or "Z"))
    assert read_time(f"{moment:{form}} {zone}{offset}", month_first=form.startswith("%m")) == expected


@pytest.mark.parametrize(
    "written",
    [
        *("3", "2026", "March 2026", "25/03", "31/02/2026", "2026-03-25 14:30 EST", "2026-03-25 25:00", "soon"),
        *("25/03 14.30", "2026-03-05 -03", "5 3 2026"),
    ],
)
def test_no_part_of_a_time_is_guessed(written):
    with pytest.raises(InvalidInputError, match=f"row 2, column 'at': '{written}' is not a time; write"):
        dated(written)


def test_one_date_settles_day_and_month_for_the_file():
    clean = dated("2026-02-01", "2026-03-25").hash
    assert dated("01/02/2026", "25/03/2026").hash == dated("2/1/2026", "3/25/2026").hash == clean
    assert dated("01/02/26", "25/03/26").hash == clean
    assert dated("02/02/2026").hash == dated("2026-02-02").hash
    (one,) = dataset(story("s", write("a", "note", at="1/2/2026", expires="12/31/2026"))).stories
    assert one.steps[0].at == datetime(2026, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/01/2026", "01/02/2026"], "row 3, column 'at': '01/02/2026' is ambiguous.*2026-02-01 or 2026-01-02"),
        (["25/03/2026", "03/26/2026"], "row 3, column 'at': '03/26/2026' has the month first.*'25/03/2026'.*row 2"),
        (["26/01/05", "26/03/25"], "row 2, column 'at': '26/01/05' is ambiguous.*the day or the year"),
    ],
)
def test_an_ambiguous_date_is_refused_with_its_row_value_and_fix(times, message):
    with pytest.raises(InvalidInputError, match=f"{message}.*YYYY-MM-DD"):
        dated(*times)


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    rows = [["s", "write", at, "u1", f"m{n}", "note"] for n, at in enumerate([date(2026, 1, 2), "25/03/2026"])]
    with pytest.raises(InvalidInputError, match=r"row 3.*swapped their day and month"):
        workbook([HEADER.split(","), *rows])


def test_a_workbook_reads_as_it_is_shown():
    def style(sheet):
        formats = {"D2": '"U"00\\-0', "D3": '"U"00\\-0', "E2": "000", "H3": "000", "I2": "0.0%", "J3": "0%"}
        for cell, number_format in formats.items():
            sheet[cell].number_format = number_format
        sheet.merge_cells("G2:G3")
        sheet["XFD1048576"].font = Font(bold=True)

    rows = [
        [*HEADER.split(","), "project", "relevant", "confidence", "answer"],
        ["s", "write", date(2026, 1, 5), 1234, 7, "One._x000D_\nTwo.", "shop", None, 0.333, None, "check this"],
        ["s", "query", 46028, 1234, 8, "How many?", None, 7, None, 0.5],
    ]
    shared = {"user": "U123-4", "project": "shop"}
    clean = story(
        "s",
        write("007", "One.\nTwo.", at="2026-01-05", confidence=0.333, **shared),
        query("8", "How many?", "007", at="2026-01-06", answer="50%", **shared),
    )
    assert workbook(rows, style).stories == dataset(clean).stories


def test_a_range_costs_only_the_cells_that_the_file_holds(monkeypatch):
    def style(sheet):
        for cells in ("G2:G1048576", "J1:K1048576", "L1:XFD1048576"):
            sheet.merged_cells.ranges.add(CellRange(cells))
        sheet["G3"] = "hidden under the merged cell"
        monkeypatch.delattr("openpyxl.worksheet.worksheet.Worksheet._clean_merge_range")  # or this would never end

    rows = [["s", "write", "2026-01-05", "u1", id, "note", "shop"] for id in "ab"]
    [read] = workbook([[*HEADER.split(","), "project"], *rows], style).stories
    assert [step.project for step in read.steps] == ["shop", "shop"]


def test_a_sheet_that_is_left_out_is_named(capsys):
    def style(sheet):
        sheet.parent.create_sheet("empty")
        sheet.parent.create_sheet("more").append(["cases", "op", "text"])

    assert len(workbook([HEADER.split(","), ["s", "write", "2026-01-05", "u1", "a", "note"]], style).stories) == 1
    assert re.findall(r"sheet '(\w+)' is left out", capsys.readouterr().err) == ["more"]
    with pytest.raises(InvalidInputError, match="no header row"):
        workbook([["cases", "op"]])


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.csv", f"{HEADER},relevant\ns,query,2026-01-05,u1,q,Bees?,", ", row 2, column 'relevant'"),
        ("a.csv", f"{HEADER},tags\ns,query,2026-01-05,u1,q,Bees?,", ", row 2, column 'tags'"),
        ("a.jsonl", '\n{"tags": ', ", row 2"),
        ("a.json", '[{"haystack_dates": ', ""),
    ],
)
def test_deep_brackets_are_refused_with_their_place(name, content, place):
    Path(name).write_text(content + "[" * 100_000)
    with pytest.raises(InvalidInputError, match=f"{name}{place}: .*nested too deeply"):
        load_dataset(name)


def test_a_formula_with_no_value_is_not_an_empty_cell():
    with pytest.raises(InvalidInputError, match="cell G2: a formula with no saved value"):
        workbook([[*HEADER.split(","), "project"], ["s", "write", "2026-01-05", "u1", "a", "note", "=A2"]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": "#NAME?"}, "spreadsheet error #NAME"),
        ({"user": "1.23457E+15"}, "rounded; format the column as text"),
        ({"relevant": "7"}, "was it or '007' saved as a number"),
        ({"relevant": "007, 008"}, r"separate ids with \|"),
        ({"case": "S"}, "it is in case 's', which is spelt differently"),
        ({"at": "2020-01-01"}, "in order of 'at'"),
    ],
)
def test_a_slip_is_refused_with_its_likely_cause(change, message):
    with pytest.raises(InvalidInputError, match=f"row 2.*{message}"):
        dataset(story("s", write("007", "I keep bees."), query("q", "Bees?", "007") | change))


def test_a_misspelt_column_is_pointed_out(capsys):
    asked = {"op": "query", "id": "q", "text": "Bees?", "relevent": "a", "topic": "farm"}
    load_dataset(save(story("s", write("a", "I keep bees."), asked)))
    assert (
        capsys.readouterr().err == "memsys: cases.jsonl: column 'relevent' is only a slice; did you mean 'relevant'?\n"
    )
