"""Every line of a file is accounted for, and the header is found from the file's shape."""

import csv
import datetime
import io
import re
from unittest import mock

import numpy as np
import pytest
import xlsxwriter
from examples import assert_same_examples, features, lines, load, notes, table
from helpers import write
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sgdrun import InputError
from sgdrun.data import blocks
from sgdrun.data.tables.records import split_records

TEXTS = ["plain", "two words", "a,b", "c;d", "e|f", 'say "hi"', "line\nbreak", '"', "é"]
ROWS = [[i + 0.25, "abc"[i % 3], 2 * i + 0.5] for i in range(30)]


@st.composite
def files(draw):
    """Records as lines of text, with what a reader should make of them."""
    separator, end = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]))
    texts = ["plain", "plain", *draw(st.lists(st.sampled_from(TEXTS), min_size=10, max_size=16)), "last"]

    def record(row):
        output = io.StringIO()
        csv.writer(output, delimiter=separator, quoting=quoting, lineterminator="\n").writerow(row)
        return output.getvalue()

    has_header = draw(st.booleans())
    titles = ["Report\n", "\n"]
    if has_header:  # else nothing tells such a line from a header that does not fit
        titles += ["Sales, by month\n", "Made by: us\n"]
    head = draw(st.lists(st.sampled_from(titles), max_size=3))
    head += [record(["x", "k", "y"])] * has_header
    body = [
        record([i + 0.25, text, i + 0.5]) + "\n" * draw(st.integers(0, 1)) for i, text in enumerate(texts)
    ]
    names = (
        {"target": "y", "categorical": "k"}
        if has_header
        else {"target": "column_3", "categorical": "column_2"}
    )
    return head, body, end, texts, names, record


@settings(max_examples=80)
@given(files(), st.sampled_from([16, 1 << 20]))
def test_the_lines_add_up_and_every_cell_is_read(file, block_bytes):
    head, body, end, texts, names, _ = file
    content = "".join(head + body)
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        prepared = table(content.replace("\n", end), **names)
    X, categories = features(prepared), prepared.description.recipe.columns[1].categories
    assert X[:, 0].tolist() == [i + 0.25 for i in range(len(texts))]
    assert [categories[n] for n in X[:, 1:].argmax(axis=1)] == [text.replace("\n", " ") for text in texts]
    if account := re.match(r"(\d+) lines: (.*)", notes(prepared)):
        assert int(account[1]) == sum(map(int, re.findall(r"\d+", account[2]))) == content.count("\n")
    else:
        assert content.count("\n") == len(texts) + (names["target"] == "y")


@settings(max_examples=50)
@given(files(), st.integers(1, 11), st.sampled_from([[1.5, 2.5], [1.5, "plain", 2.5, 3.5]]))
def test_a_short_or_long_row_is_named(file, at, row):
    head, body, end, _, names, record = file
    before = "".join(head + body[:at])
    with pytest.raises(InputError, match=f"line {before.count(chr(10)) + 1}: {len(row)} cells"):
        table((before + record(row) + "".join(body[at:])).replace("\n", end), **names)


@settings(max_examples=500)
@example('a,"b""c",d"e\n"f\ng"h,""\n')
@given(st.text('ab,"\n ', max_size=14))
def test_records_end_where_the_standard_library_ends_them(text):
    records = split_records(f"{text}\n".encode(), ",")
    read = csv.reader(io.StringIO(f"{text}\n"), skipinitialspace=True)
    expected = [[cell.replace("\n", " ").strip() for cell in row] or [""] for row in read]
    assert [records.cells(n) for n in range(len(records))] == expected[
        : len(expected) - bool(records.unclosed)
    ]
    assert records.widths.tolist() == [len(row) for row in expected[: len(records)]]


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({0: '"'}, "line 2: .*never closed"),
        ({7: '"Best buy'}, "line 9: .*never closed"),
        ({7: '"', 20: '"'}, "line 9: .*line 22.*look like rows"),
    ],
)
def test_a_quotation_mark_swallows_no_rows(marks, message):
    rows = [[x, marks.get(i, k), y] for i, (x, k, y) in enumerate(ROWS)]
    with pytest.raises(InputError, match=message):
        table(lines(["x", "k", "y"], *rows))


def test_inches_and_addresses_are_text():
    cells = ['5" nail', '"Main St, 4\nTown, ST"', '7" nail']
    prepared = table(lines(["x", "k", "y"], *([i, cells[i % 3], i + 0.5] for i in range(30))))
    assert prepared.description.recipe.columns[1].categories == ('5" nail', "Main St, 4 Town, ST", '7" nail')


@pytest.mark.parametrize(
    ("first_row", "rows", "is_header"),
    [
        (["x", "k", "y"], ROWS, True),
        (["x^2", "k", "y"], ROWS, True),
        (["PAR1", "k", "y"], ROWS, True),
        (["BZh", "k", "y"], ROWS, True),
        ([9.5, "a", 3], ROWS, False),
        (["?", "new", 3], ROWS, False),
        (["", "a", ""], ROWS, False),
        ([0, 1, 2], [[i + 0.5, i / 8, i % 2] for i in range(1, 20)], True),
        ([1, 2, 3], [[i, 2 * i, i % 4] for i in range(2, 20)], False),
        (["size", "colour", "kind"], [["sm"[i % 2] * 2, "red", "abc"[i % 3]] for i in range(20)], True),
        (["ss", "red", "c"], [["sm"[i % 2] * 2, "red", "abc"[i % 3]] for i in range(20)], False),
    ],
)
def test_the_header_is_found_from_the_shape(first_row, rows, is_header):
    target = str(first_row[2]) if is_header else "column_3"
    model = "softmax" if isinstance(rows[0][2], str) else "least-squares"
    prepared = table(lines(first_row, *rows), target=target, model=model)
    assert len(prepared.splits["train"]) + ("dropped 1 row" in notes(prepared)) == len(rows) + (not is_header)
    assert ("no header" in notes(prepared)) != is_header


def test_a_value_is_never_taken_for_the_target_and_the_key_settles_doubt():
    with pytest.raises(InputError, match=r"no target column 'b'. Choose from: x, k, y"):
        table(lines(["x", "k", "y"], *ROWS), target="b")
    assert (
        len(table(lines([7, 3], *([i, i + 0.5] for i in range(9))), target="3", header=True).splits["train"])
        == 9
    )
    words = lines(["a", "one"], *(["bc"[i % 2], "xy"[i % 2]] for i in range(9)))
    assert len(table(words, target="column_2", header=False).splits["train"]) == 10


def test_runs_of_spaces_with_a_tab_and_quoted_names():
    prepared = table("".join(f' {x}   {y}\t"{k} {k}"\n' for x, k, y in ROWS), "t.data", target="column_2")
    assert features(prepared)[1].tolist() == [1.25, 0, 1, 0]


def test_row_names_need_no_heading_but_decimal_commas_are_not_taken_for_them():
    assert features(table('"a"\t"y"\n"s0"\t3\t0.5\n"s1"\t4\t2.5\n"s2"\t5\t4.5\n')).tolist() == [[3], [4], [5]]
    with pytest.raises(InputError, match="line 2: 3 cells, but the header has 2"):
        table("a,y\n3,5,1\n4,5,2\n7,25,3\n")


def test_thousands_of_columns():
    X = np.random.RandomState(0).randint(0, 9, (3, 5500)) + np.arange(3)[:, None] * 10
    header = [f"a_rather_long_heading_number_{n}" for n in range(5499)]
    np.testing.assert_array_equal(
        features(table(lines([*header, "y"], *X), model="least-squares")), X[:, :-1]
    )


def write_workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 1, row)
    return name


def test_a_workbook_gives_the_examples_of_its_text():
    header = ["day", "x", "k", "y"]
    rows = [[datetime.date(2024, 1, 1 + i), 1.125 + i, k, y] for i, (_, k, y) in enumerate(ROWS)]
    rows[3][1], rows[4][1] = "NA", "5.5"
    total = [["Total", None, None, sum(row[3] for row in rows)]]
    book = write_workbook(
        "t.xlsx", Notes=[["Read me"]], Empty=[], Data=[["Sales"], [], header, *rows, *total]
    )
    prepared = load(book, target="y")
    assert_same_examples(load(write("t.csv", lines(header, *rows)), target="y"), prepared)
    assert all(phrase in notes(prepared) for phrase in ("sheet 'Data'", "1 title row", "row of totals"))


def test_workbook_faults_name_the_sheet_and_row():
    sound, faulty = [["x", "k", "y"], *ROWS], [["x", "k", "y"], *ROWS, ["big", "a", 1]]
    book = write_workbook("t.xlsx", First=sound, Second=faulty)
    assert len(load(book, target="y", sheet="first").splits["train"]) == 24
    for settings_, message in [
        ({}, "First, Second. Add sheet=NAME"),
        ({"sheet": "Secnd"}, "Did you mean 'Second'"),
        ({"sheet": "Second"}, "sheet 'Second', row 33, column 'x': 'big'"),
    ]:
        with pytest.raises(InputError, match=message):
            load(book, target="y", **settings_)
    with pytest.raises(InputError, match="workbook cannot be read"):
        load(write("cut.xlsx", b"PK\x03\x04 and no more"), target="y")
    with pytest.raises(InputError, match="sheet applies only to workbooks"):
        table(lines(*sound), sheet="First")
