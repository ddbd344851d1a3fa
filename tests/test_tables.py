import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import cli, cli_json, write

import sgdrun
from sgdrun import InputError
from sgdrun.config import build_config, from_keywords
from sgdrun.data.load import load_dataset
from sgdrun.data.rows import SparseRows

TOWNS = {"Zürich": 30, "Bern": 0, "Basel": 10}
ROWS = [
    [str(800 + 37.5 * i), "" if i == 4 else str(i % 5), town, str(7 + 0.25 * (800 + 37.5 * i) + TOWNS[town])]
    for i, town in enumerate([*TOWNS] * 10)
]
TOTAL = sum(float(row[3]) for row in ROWS)
HEADER = ["area", "rooms", "town", "price"]


def text(rows=ROWS, header=HEADER, separator=",", end="\n", cell=str):
    return "".join(
        separator.join(row) + end for row in [header, *([cell(each) for each in row] for row in rows)]
    )


def dataset(content, name="t.csv", **settings):
    return load_dataset(
        build_config(from_keywords({"data": write(name, content), "target": "price", **settings}))
    )


def grouped(cell):
    return f"{float(cell):,}" if "." in cell else cell


FORMS = {
    "tabs": text(separator="\t"),
    "decimal commas": text(separator=";", cell=lambda cell: cell.replace(".", ",")),
    "quoted decimal commas": text(cell=lambda cell: '"' + cell.replace(".", ",") + '"'),
    "thousands": text(cell=lambda cell: f'"{grouped(cell)}"'),
    "german thousands": text(separator=";", cell=lambda cell: grouped(cell).translate({44: 46, 46: 44})),
    "currency": text(cell=lambda cell: f"${cell}" if "." in cell else cell),
    "mark and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "title": "Houses, sold in 2020\n\n" + text(),
    "padded title": "Price,,,\n,,,\n" + text(),
    "sep line": "sep=;\n" + text(separator=";"),
    "empty rows": "\n" + text(end="\n\n,,,\n"),
    "spaces": text(separator=", "),
    "trailing separators": text(end=",,\n"),
    "NA": text(cell=lambda cell: cell or "NA"),
    "dash": text(cell=lambda cell: cell or "-"),
    "index": text([[str(i), *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "R row names": text([[str(i), *row] for i, row in enumerate(ROWS, 1)]),
    "header again": text(ROWS[:9]) + text(ROWS[9:]),
    "letter case": text(
        ROWS[:20] + [[cell.upper() for cell in row] for row in ROWS[20:]], [name.upper() for name in HEADER]
    ),
    "totals": text() + f"Total (30),58,,{TOTAL}\n,,Source: a survey,\n",
    "bare totals": text() + f",56,,{TOTAL}\n",
    "gzip": gzip.compress(text().encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(form):
    clean, saved = dataset(text()), dataset(FORMS[form], "saved.csv")
    for name, split in clean.splits.items():
        np.testing.assert_array_equal(saved.splits[name].X, split.X)
        np.testing.assert_array_equal(saved.splits[name].y, split.y)


def test_parquet_frames_and_other_encodings_give_the_same_run():
    id = sgdrun.train(data=write("t.csv", text()), target="price").record.id
    pl.read_csv("t.csv").write_parquet("t.parquet")
    write("old.csv", text().encode("cp1252"))
    for data in (
        {"data": "t.parquet"},
        {"data": pd.read_csv("t.csv")},
        {"X": pl.read_csv("t.csv")},
        {"data": "old.csv", "encoding": "cp1252"},
    ):
        assert sgdrun.train(**data, target="price").record.id == id


def changed(row, column, value):
    return text(
        [
            [value if (i, j) == (row, column) else cell for j, cell in enumerate(cells)]
            for i, cells in enumerate(ROWS)
        ]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(7, 0, "big"), "t.csv, line 9, column 'area': 'big' is not a number"),
        ("Title\n\n" + changed(7, 0, "big").replace("\n", "\n\n"), "line 19, column 'area'"),
        (changed(7, 3, "sold"), "line 9, column 'price': 'sold' is not a number"),
        (changed(7, 0, "inf"), "line 9, column 'area': the value is infinite"),
        (changed(7, 3, "-1e999"), "line 9, column 'price': the value is infinite"),
        (changed(7, 0, '"1,5"'), "line 9, column 'area': '1,5' has another decimal mark"),
        (changed(7, 0, "1,5"), "line 9: 5 cells, but the header has 4"),
        (changed(7, 2, '"Bern'), "quotation mark"),
        ('a,price\n"1,234",1\n"2,500",2\n', "line 2, column 'a'.*decimal=point"),
        (text(header=["area", "rooms", "town", "prize"]), "no target column 'price'. Did you mean 'prize'"),
        (text(header=["area", "area", "town", "price"]), "two columns are called 'area'"),
        (text().encode("cp1252"), "not UTF-8"),
        (text().encode("utf-16"), "not UTF-8"),
        ("1,2\n3,4\n", "Add a header"),
        ("a,price\n", "no rows"),
        ("a,price\n1%,1.5\n7,2.5\n3%,3.5\n", "line 3, column 'a': '7' has no percent sign"),
        ("a,price\n" + "".join(f"{i},USD {i}\n" for i in range(30)), "remove their units"),
        ("a,price\n1,1\n2,2\n3,3\n", "classes or amounts"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(InputError, match=message):
        dataset(content)


def test_all_is_learned_from_the_training_rows():
    test = write("test.csv", "town,price,rooms,area\nChur,1,,100000\n")
    prepared = dataset(text(), test_data=test)
    area = np.array([float(row[0]) for row in ROWS])
    assert prepared.splits["test"].X.tolist() == [
        [pytest.approx((100000 - area.mean()) / area.std()), 0, 1 / 3, 1 / 3, 1 / 3]
    ]


@pytest.mark.parametrize("rare", [10, 60])  # dense and sparse
def test_a_large_mean_harms_neither_rare_nor_unseen_categories(rare):
    a = np.random.RandomState(0).randn(400)
    frame = pd.DataFrame(
        {"a": a, "k": [f"r{i}" if i < rare else "xyz"[i % 3] for i in range(400)], "y": 2000 + a}
    )
    run = sgdrun.train(frame, frame.y, epochs=100)
    assert run.test_error < 0.01
    assert run.predict(pd.DataFrame({"a": [0, 0, 0], "k": ["x", "new", None]})) == pytest.approx(
        [2000] * 3, abs=0.1
    )
    assert (run.coefficients()["(intercept)"], run.checkpoints[-1, 0, -1]) == (
        pytest.approx([2000], abs=0.1),
        run.bias[0],
    )


def test_a_target_without_a_name_of_its_own_takes_no_column_away():
    frame = pd.DataFrame(np.random.RandomState(0).randn(20, 2), columns=[0, "None"])
    y = np.arange(20) + 0.5
    for target in (y, pd.Series(y, name=0)):
        assert sgdrun.train(frame, target).weights.shape == (1, 2)


def test_columns_that_only_look_special_are_kept():
    rows = [
        [str(i + 0.5), ["None", "None", "Mild"][i % 3], "Total" if i == 29 else "ab"[i % 2], str(i % 7 + 0.5)]
        for i in range(30)
    ]
    prepared = dataset(text(rows, ["", "damage", "firm", "price"]), test_fraction=0)
    assert prepared.splits["train"].X.shape == (30, 1 + 2 + 3)


def test_a_reused_run_answers_to_its_new_name_and_describes_the_new_file():
    cli("train", f"data={write('one.csv', text())}", "target=price")
    assert "two.csv" in cli("train", f"data={write('two.csv', FORMS['tabs'])}", "target=price").stdout
    assert cli_json("show", "two") == cli_json("show", "one")


def test_the_hold_out_is_stratified_random_and_the_same_for_every_seed():
    content = text(
        [[str(i), "a" if i < 80 else "b" if i < 100 else "rare"] for i in range(101)], ["x", "price"]
    )
    first, second = (dataset(content, seed=seed, standardize=False) for seed in (0, 1))
    assert np.bincount(first.splits["test"].y).tolist() == [16, 4]
    assert first.fingerprint == second.fingerprint
    assert np.ptp(np.diff(first.splits["test"].X[:16, 0])) > 2


def test_many_categories_stay_sparse():
    rows = [[f"c{i % 200}", str(i % 200 + 0.5)] for i in range(1000)]
    assert isinstance(dataset(text(rows, ["code", "price"])).splits["train"].X, SparseRows)


def test_the_summary_says_what_was_done_and_show_gives_original_units():
    rows = [[str(i), *row, "", "1", f"note {i}"] for i, row in enumerate([*ROWS, ["1", "1", "Bern", ""]])]
    write("t.csv", text(rows, ["", *HEADER, "blank", "one", "remark"]))
    assert "still falling" in cli("train", "data=t.csv", "target=price", "name=short").stdout
    summary = cli("train", "data=t.csv", "target=Price", "epochs=1500", "alpha=0.2").stdout
    for phrase in (
        "24 training, 6 test",
        "5 features",
        "filled 1 empty",
        "dropped 1 row",
        "index: column 1",
        "empty: blank",
        "constant: one",
        "row: remark",
    ):
        assert phrase in summary
    assert "still falling" not in summary
    found = {name: value for name, (value,) in cli_json("show", "t")[0]["coefficients"].items()}
    assert (found["area"], found["(intercept)"] + found["town=Zürich"]) == pytest.approx((0.25, 37))
    assert "town=Bern" in cli("show", "t").stdout

    write("new.csv", "TOWN;extra;Rooms;area\nBasel;x;;1000\nChur;y;2;2000,5\n")
    header, basel, chur = cli("predict", "t", "new.csv").stdout.split()
    assert (header, float(basel), float(chur)) == (
        "prediction",
        pytest.approx(267),
        pytest.approx(507.125 + 40 / 3, abs=3),
    )
    assert "mean squared error" in cli("predict", "t", "t.csv", "-o", "out.csv").stderr
    assert len(Path("out.csv").read_text().split()) == 32
    assert "lacks: rooms" in cli("predict", "t", write("few.csv", "area,town\n1,Bern\n"), status=2).stderr
    assert "replace the input" in cli("predict", "t", "t.csv", "-o", "t.csv", status=2).stderr


@pytest.mark.parametrize(
    ("labels", "written"),
    [(["=1+1", "-5", "a,b"], ["'=1+1", "-5", "a,b"]), (["007", "010", "5"], ["007", "010", "5"])],
)
def test_labels_come_back_as_typed_and_never_as_formulas(labels, written):
    write("t.csv", text([[str(i % 3 * 10 + i / 100), f'"{labels[i % 3]}"'] for i in range(60)], ["x", "y"]))
    cli("train", "data=t.csv", "target=y", "model=softmax", "epochs=100", "alpha=1")
    header, *rows = csv.reader(io.StringIO(cli("predict", "t", "t.csv", "--probabilities").stdout))
    assert [row[0] for row in rows] == written * 20
    assert header == ["prediction", *(f"probability_{label}" for label in sorted(labels))]
    assert sum(map(float, rows[0][1:])) == pytest.approx(1)
