"""One prediction for each row, in the user's own words, from input that is read as the training file was."""

import csv
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import invoke
from examples import QUICKLY, lines
from helpers import write

import sgdrun
from sgdrun import InputError, prediction
from sgdrun.text import spreadsheet_text

ROWS = [[i % 7, i % 5, 1 + 2 * (i % 7) + 0.5 * (i % 5)] for i in range(35)]


def train(content, *words, name="t"):
    data = write(f"{name}.csv", content)
    invoke("train", f"data={data}", "epochs=150", "alpha=0.3", "engine=numpy", "test_fraction=0", *words)


def predicted(content, *words, name="t"):
    return list(csv.reader(io.StringIO(invoke("predict", name, write("new.csv", content), *words).stdout)))


def numbers(content, *words):
    return pytest.approx([float(row[-1]) for row in predicted(content, *words)[1:]], abs=1e-3)


def test_a_row_of_missing_cells_or_of_totals_is_a_row():
    train(lines(["a", "b", "y"], *ROWS), "target=y")
    assert numbers("a,b\n1,2\nNA,NA\n\n,\n3,4\nNA,NA\n") == [4, 8, 8, 9, 8]
    assert sgdrun.load_run("t").predict(pd.read_csv("new.csv")) == pytest.approx([4, 8, 8, 9, 8], abs=1e-3)
    assert numbers("k,a,b\nx,1,2\nx,3,4\nTotal,4,6\n") == [4, 9, 12]


def test_in_a_single_column_an_empty_line_between_rows_is_a_missing_cell():
    train(lines(["a", "y"], *([i, i + 0.5] for i in range(9))), "target=y")
    assert numbers('a\n1\n\n2\n""\n\n\n') == [1.5, 4.5, 2.5, 4.5]
    assert numbers("a\n1,25\n2,75\n") == [1.75, 3.25]


def test_the_decimal_mark_is_the_training_files_unless_the_new_one_shows_another():
    train(lines(["a", "y"], *([f"{i}.000,50", f"{i}000,5"] for i in range(1, 9)), separator=";"), "target=y")
    assert numbers("a\n2.000\n8.000\n") == [2000, 8000]
    assert "decimal comma" in invoke("predict", "t", "new.csv").stderr
    assert numbers("a\n2.000\n8.5\n") == [2, 8.5]
    assert numbers("a\n2.000\n", "decimal=point") == [2]


def test_input_without_a_header_may_leave_out_the_target():
    train(lines(*([y, a, b] for a, b, y in ROWS)), "target=column_1")
    assert numbers("0,1,2\n") == [4]
    assert numbers("1,2\n3,4\n") == [4, 9]
    assert numbers("column_3,column_2\n2,1\n") == [4]
    assert "training file had 3" in invoke("predict", "t", write("new.csv", "1,2,3,4\n"), status=2).stderr


def test_keep_copies_columns_as_typed():
    train(lines(["a", "b", "y"], *ROWS), "target=y")
    rows = predicted('id,a,b\n007,1,2\nNA,1,2\n"x,y",1.0,2\n,1,2\n=1+1,1,2\n', "--keep", "id", "--keep", "a")
    assert rows[0] == ["id", "a", "prediction"]
    assert [row[:2] for row in rows[1:]] == [
        ["007", "1"],
        ["NA", "1"],
        ["x,y", "1.0"],
        ["", "1"],
        ["'=1+1", "1"],
    ]
    assert "no column 'nr'" in invoke("predict", "t", "new.csv", "--keep", "nr", status=2).stderr


@pytest.mark.parametrize(
    "labels",
    [
        ["=1+1", "-5", "a,b"],
        ["007", "010", "5"],
        ["01", "02"],
        ["1.1", "1.10", "1.2"],
        ["1.10", "1.20"],
        ["+1", "-1"],
        ["1.0", "2.0"],
        ["+", "-"],
        [str(2**53), str(2**53 + 1)],
    ],
)
def test_labels_come_back_as_typed_and_never_as_formulas(labels):
    content = lines(["x", "y"], *([i % len(labels), f'"{labels[i % len(labels)]}"'] for i in range(12)))
    train(content, "target=y", *["model=softmax"] * (len(labels) > 2))
    header, *rows = predicted(content, "--probabilities")
    assert [row[0] for row in rows] == [label.replace("=", "'=") for label in labels] * (12 // len(labels))
    assert sorted(header[1:]) == sorted(f"probability_{label}" for label in labels)
    assert sum(map(float, rows[0][1:])) == pytest.approx(1)
    assert "error 0.00% on 12 rows" in invoke("predict", "t", "new.csv").stderr


def test_whole_numbers_of_a_frame_stay_apart_however_large():
    frame = pd.DataFrame({"x": [0, 1] * 5, "y": [2**53, 2**53 + 1] * 5})
    assert sgdrun.train(frame, target="y", **QUICKLY).predict(frame).tolist() == frame.y.tolist()


def test_only_what_a_spreadsheet_would_run_is_guarded():
    for text in ("+", "-", "+/-", "-1.5", "A+"):
        assert spreadsheet_text(text) == text
    for text in ("+A1", "-1+1", "@x", "=1"):
        assert spreadsheet_text(text) == f"'{text}"


def test_the_output_replaces_no_input_and_a_fault_leaves_it_alone():
    content = lines(["a", "b", "y"], *ROWS)
    train(content, "target=y")
    Path("link.csv").symlink_to("t.csv")
    write("new.csv", "a,b\n1,2\n")
    for output in ("t.csv", "link.csv", "new.csv", sgdrun.load_run("t").dir / "model.npz"):
        invoke("predict", "t", "new.csv", "-o", output, status=2)
    assert Path("t.csv").read_text() == content
    assert "mean squared error" in invoke("predict", "t", "t.csv", "-o", "out.csv").stderr
    assert "lacks: b" in invoke("predict", "t", write("few.csv", "a\n1\n"), "-o", "out.csv", status=2).stderr
    assert len(Path("out.csv").read_text().split()) == 36


def test_pixels_are_put_on_the_scale_of_training():
    images = np.random.RandomState(0).randint(0, 256, (30, 4, 4), np.uint8)
    for trained_on in (images, images / 255):
        run = sgdrun.train(trained_on, np.arange(30) % 3, bias=True, **QUICKLY)
        assert run.predict_proba(images / 255) == pytest.approx(run.predict_proba(images))
    floats = (
        bytes([0, 0, 0x0D, 3])
        + np.array(images.shape, ">u4").tobytes()
        + (images / 255).astype(">f4").tobytes()
    )
    assert run.predict(write("images", floats)).tolist() == run.predict(images).tolist()


def test_scores_are_never_held_for_all_rows_at_once():
    generator = np.random.RandomState(0)
    run = sgdrun.train(generator.randn(1000, 2), np.arange(1000), model="softmax", engine="numpy", epochs=1)
    X = generator.randn(10_000, 2)
    tracemalloc.start()
    values = run.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 4
    scores = (X[-50:] - run.recipe.centre) / run.recipe.scale @ run.weights.T + run.bias
    assert values[-50:].tolist() == scores.argmax(axis=1).tolist()
    with pytest.raises(InputError, match="3 features"):
        run.predict(np.ones((1, 3)))


@pytest.mark.parametrize("columns", [1, 3])
def test_written_numbers_read_back_exactly(columns):
    generator = np.random.default_rng(0)
    values = generator.standard_normal((500, columns)) * 10.0 ** generator.integers(-300, 300, (500, columns))
    for last in (1.0, -np.inf, np.nan):
        values[-1] = last
        np.testing.assert_array_equal(
            np.loadtxt(prediction.number_lines(values), delimiter=",", ndmin=2), values
        )
