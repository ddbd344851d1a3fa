"""The columns of tables: what they become, and what is said about them."""

import gzip
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import invoke, invoke_json
from examples import QUICKLY, assert_same_examples, features, lines, load, notes, table
from helpers import write
from msgspec.structs import replace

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
    return load(write(name, content), **{"target": "price"} | settings)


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
    "totals": text() + f"Total (30),56,,{TOTAL}\n,,Source: a survey,\n",
    "bare totals": text() + f",56,,{TOTAL}\n",
    "runs of spaces": text(separator="  ", cell=lambda cell: cell or "?"),
    "doubled CR": "Houses\r\r\n" + text(end="\r\r\n"),
    "quoted and padded": text(cell=lambda cell: f' "{cell}" '),
    "two rows of headings": "house,house,place,money\n" + text(),
    "gzip": gzip.compress(text().encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(form):
    assert_same_examples(dataset(text()), dataset(FORMS[form], "saved.csv"))


def test_parquet_frames_and_other_encodings_give_the_same_run():
    id = sgdrun.train(data=write("t.csv", text()), target="price", **QUICKLY).record.id
    pl.read_csv("t.csv").write_parquet("t.parquet")
    write("old.csv", text().encode("cp1252"))
    for data in (
        {"data": "t.parquet"},
        {"data": pd.read_csv("t.csv")},
        {"X": pl.read_csv("t.csv")},
        {"data": "old.csv", "encoding": "cp1252"},
    ):
        assert sgdrun.train(**data, target="price", **QUICKLY).record.id == id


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
        ("1,2\n3,4\n", "no header.*column_1 to column_2.*line 1.*header=true"),
        (text([["m2", "number", "name", "CHF"], *ROWS]), "It is in line 1.*row of units"),
        (text() + f"Total,3,,{TOTAL}\n".replace("Total,3,", ",3,Total"), "line 32.*'Total' holds some sums"),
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
    run = sgdrun.train(frame, frame.y, **QUICKLY)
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
        assert sgdrun.train(frame, target, **QUICKLY).weights.shape == (1, 2)


def test_columns_that_only_look_special_are_kept():
    rows = [
        [str(i + 0.5), ["None", "None", "Mild"][i % 3], "Total" if i == 29 else "ab"[i % 2], str(i % 7 + 0.5)]
        for i in range(30)
    ]
    prepared = dataset(text(rows, ["", "damage", "firm", "price"]), test_fraction=0)
    assert prepared.splits["train"].X.shape == (30, 1 + 2 + 3)


def test_a_reused_run_answers_to_its_new_name_and_describes_the_new_file():
    train = ("train", "target=price", "epochs=1")
    invoke(*train, f"data={write('one.csv', text())}")
    assert "two.csv" in invoke(*train, f"data={write('two.csv', FORMS['tabs'])}").stdout
    assert invoke_json("show", "two") == invoke_json("show", "one")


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


def test_the_summary_says_once_what_was_done_and_show_gives_original_units():
    rows = [[str(i), *row, "", "1", f"note {i}"] for i, row in enumerate([*ROWS, ["1", "1", "Bern", ""]])]
    write("t.csv", text(rows, ["", *HEADER, "blank", "one", "remark"]))
    summary = invoke("train", "data=t.csv", "target=Price", "epochs=1500", "alpha=0.2", "engine=numpy").output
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
        assert summary.count(phrase) == 1
    found = {name: value for name, (value,) in invoke_json("show", "t")[0]["coefficients"].items()}
    assert (found["area"], found["(intercept)"] + found["town=Zürich"]) == pytest.approx((0.25, 37))
    assert "town=Bern" in invoke("show", "t").stdout

    write("new.csv", "TOWN;extra;Rooms;area\nBasel;x;;1000\nChur;y;2;2000,5\n")
    header, basel, chur = invoke("predict", "t", "new.csv").stdout.split()
    assert (header, float(basel)) == ("prediction", pytest.approx(267))
    assert float(chur) == pytest.approx(507.125 + 40 / 3, abs=3)


def test_python_hears_of_ignored_columns_also_from_the_cache(caplog):
    write("t.csv", lines(["x", "same", "y"], *([i, 1, i + 0.5] for i in range(9))))
    for _ in range(2):
        caplog.clear()
        sgdrun.train(data="t.csv", target="y", **QUICKLY)
        assert ("sgdrun.notices", logging.WARNING, "t.csv: ignored as constant: same") in caplog.record_tuples


@pytest.mark.parametrize(
    ("name", "cell", "is_ignored"),
    [
        ("ticket", lambda i: f"A/{i} 21" if i % 4 == 0 else 10_000 + i // 2 * 2 + (i > 9) * i, True),
        ("Id", lambda i: i, True),
        ("customer_id", lambda i: 7 * i, True),
        ("PassengerId", lambda i: i, True),
        ("near", lambda i: 0.1 + 0.2 if i % 2 else 0.3, True),
        ("shop_id", lambda i: i % 5, False),
        ("paid", lambda i: i, False),
        ("ID", lambda i: i + 0.25, False),
        ("huge", lambda i: 10**15 + i % 2, False),
        ("tiny", lambda i: i * 1e-20, False),
    ],
)
def test_identifiers_and_rounding_give_no_feature(name, cell, is_ignored):
    prepared = table(lines([name, "x", "y"], *([cell(i), i % 7, i + 0.5] for i in range(40))))
    assert prepared.description.recipe.feature_names() == (["x"] if is_ignored else [name, "x"])
    assert (name in notes(prepared)) == is_ignored


@pytest.mark.parametrize("word", ["average", "Total", "sum"])
def test_a_category_is_not_taken_for_totals(word):
    rows = [[word if i > 25 else "good", 1, i % 7, i + 0.5] for i in range(30)]
    assert len(table(lines(["grade", "one", "x", "y"], *rows)).splits["train"]) == 30


def test_a_late_cell_that_is_no_plain_number_keeps_all_spellings():
    cells = ["1.10", "1.1"] * 150 + ["a", "b", "c"] * 200
    prepared = table(lines(["k", "y"], *([cell, i + 0.5] for i, cell in enumerate(cells))))
    assert prepared.description.recipe.columns[0].categories == ("1.10", "1.1", "a", "b", "c")


def test_merged_spellings_are_announced_and_categorical_keeps_them_apart():
    content = lines(["k", "y"], *([label, label] for label in ["Co", "CO", "NA", "Ni"] * 3))
    merged, apart = table(content), table(content, categorical=["k", "y"])
    assert merged.description.recipe.classes == ("Co", "Ni")
    assert all(f"{name}: merged spellings, 'CO' as 'Co'" in notes(merged) for name in "ky")
    assert apart.description.recipe.classes == ("CO", "Co", "NA", "Ni")
    assert apart.description.recipe.columns[0].categories == ("Co", "CO", "NA", "Ni")


def test_a_label_is_not_merged_with_a_class_that_only_the_test_rows_have():
    test = write("test.csv", "x,y\n1,1.100\n2,1.1\n")
    prepared = table("x,y\n1,1.1\n2,1.10\n", test_data=test)
    assert prepared.splits["test"].y.tolist() == [-1, 0]


def test_typed_columns_of_frames_and_parquet():
    hours, months = np.arange(24), pd.period_range("2020-01", periods=24, freq="M")
    frame = pd.DataFrame(
        {"t": pd.to_timedelta(hours, "h"), "k": pd.Categorical(hours % 2), "p": months, "y": hours + 0.5}
    )
    period = pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')
    columns = {
        "t": frame.t.to_numpy(),
        "k": hours % 2,
        "p": pl.Series(months.asi8).ext.to(period),
        "y": hours + 0.5,
    }
    remark = '{"columns": [{"field_name": "k", "pandas_type": "categorical"}]}'
    pl.DataFrame(columns).write_parquet("t.parquet", metadata={"pandas": remark})
    plain = {"target": "y", "standardize": False, "test_fraction": 0}
    saved = load("t.parquet", **plain)
    days = (months.to_timestamp() - pd.Timestamp(0)).days
    np.testing.assert_array_equal(features(saved)[:, :4].T, [3600 * hours, 1 - hours % 2, hours % 2, days])
    assert sgdrun.train(frame, epochs=0, **plain).record.data_fingerprint == saved.fingerprint


def test_a_stored_recipe_gives_its_examples_again_whatever_would_be_learned_today():
    rows = [[i, i % 7, i + 0.5] for i in range(20)]
    kept = table(lines(["nr", "x", "y"], *rows)).description.recipe
    stored = replace(kept, columns=(replace(kept.columns[0], name="id"), kept.columns[1]))
    assert table(lines(["id", "x", "y"], *rows)).description.recipe.width == 1
    config = build_config(from_keywords({"data": "t.csv", "target": "y", "test_fraction": 0}))
    assert features(load_dataset(config, learned=stored)).tolist() == [row[:2] for row in rows]


def test_the_fingerprints_of_stored_runs_still_hold():
    assert dataset(text()).fingerprint == "0d18a8a132fb083575377a7392e6f128"
    assert (
        dataset(text(), target="town", standardize=False, validation_fraction=0.2).fingerprint
        == "cede65e2607edd7d6ceb8a49a841f3bb"
    )
    assert (
        load(write("t.svm", "1 1:0.5 40:2\n-1 2:1\n" * 5), standardize=True).fingerprint
        == "9fc8187b3309076dce61391f00ee6fb7"
    )
