import os
import warnings
from pathlib import Path

import matplotlib
import nbclient
import nbformat
import numpy as np
import pytest
from helpers import ROOT, cli, write
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from test_tune_and_compare import QUICK, problem, run

import sgdrun

LONG = "a name that goes on and on, far past the width of any figure in a paper, with $ and $ in it"


@pytest.fixture(autouse=True)
def without_open_figures():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def comparison():
    methods = [{"name": f"_m{n}", "alpha": 0.02 * n, "algorithm": "minibatch"} for n in range(1, 10)]
    return sgdrun.compare(
        *problem(), methods=methods, search="none", seeds=2, metric="gap", name="nine", **QUICK
    )


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_plot_draws_all_winners_by_name_with_their_bands_on_the_log_axis(comparison):
    (path,) = run("plot", "nine", "--kind", "gap", "--x", "passes", "--format", "svg").stdout.split()
    assert all(f">{text}<" in Path(path).read_text() for text in ("_m1", "_m9", "Passes over the data"))
    (axes,) = comparison.plot(kind="gap").axes
    heights = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in axes.collections])
    assert len(axes.collections) == 9
    assert 0 < axes.get_ylim()[0] < heights.min() < heights.max() < axes.get_ylim()[1]


def test_a_comparison_of_format_1_is_drawn_from_its_tables(comparison):
    methods = [{"name": "plain"}, {"name": "heavy", "optimizer": "momentum"}]
    result = sgdrun.compare(
        *problem(), methods=methods, factor=4, search_seeds=1, seeds=2, name="old", **QUICK
    )
    for name in ("comparison.json", "study.yaml", "curves.csv"):
        (result.dir / name).unlink()
    assert legend_of(sgdrun.plot("old")) == legend_of(result.plot())


@pytest.mark.parametrize(
    ("kind", "look"),
    [
        ("heatmap", {}),
        ("curves", {"size": (3.3, 3.5), "title": LONG, "ylabel": LONG[:50], "labels": [LONG, "b", "c", "d"]}),
        ("alpha", {"size": "2.5x2", "xlabel": LONG[:50]}),
    ],
)
def test_no_text_is_clipped(kind, look):
    figure = sgdrun.sweep(*problem(), alpha=[0.01, 0.1], **QUICK | {"batch_size": [5, 20]}).plot(
        kind=kind, **look
    )
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    labels = [text for axes in figure.axes for text in (axes.xaxis.label, axes.yaxis.label, axes.title)]
    texts = [*figure.texts, *figure.legends, *(label for label in labels if label.get_text())]
    corners = np.concatenate([text.get_window_extent().get_points() for text in texts])
    assert (corners >= 0).all()
    assert (corners <= figure.bbox.size).all()
    if kind == "curves":
        assert (tuple(figure.get_size_inches()), figure.get_suptitle().split()) == ((3.3, 3.5), LONG.split())


def test_a_sweep_over_a_penalty_draws_the_path_of_ridge_regression():
    X, y = problem()
    result = sgdrun.sweep(X, y, gamma=[0, 0.01, 1], validation_fraction=0.2, name="ridge")
    errors, coefficients = result.plot(kind="path").axes
    runs = sorted(result.runs, key=lambda run: run.config["gamma"])
    assert list(errors.lines[1].get_ydata()) == [run.validation_error for run in runs]
    drawn = sorted(list(line.get_ydata()) for line in coefficients.lines[:3])
    assert drawn == sorted(np.array([run.weights[0] for run in runs]).T.tolist())
    names = [Path(path).stem for path in run("plot", "ridge", "--format", "svg").stdout.split()]
    assert names == ["train_error", "test_error", "path_gamma"]


def test_figures_are_ordinary_ones_and_go_into_the_users_axes():
    first, second = (sgdrun.train(*problem(), epochs=2, alpha=alpha) for alpha in (0.01, 0.1))
    figure = first.plot()
    assert pyplot.gcf() is figure
    saved = second.plot(path="saved.svg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive")
        saved.show()
    assert pyplot.gcf() is saved
    figure.axes[0].set(ylabel=r"$\alpha$", yscale="log")
    figure.savefig("changed.svg")
    assert "$\\" not in "".join(
        line for line in Path("changed.svg").read_text().splitlines() if "<!--" not in line
    )

    own, (left, right) = pyplot.subplots(1, 2)
    assert sgdrun.plot({"slow": first, "fast": [second]}, "train_loss", x="updates", ax=right) is own
    assert (len(left.lines), right.get_xlabel()) == (0, "Updates")
    assert [text.get_text() for text in right.get_legend().get_texts()] == ["slow", "fast"]
    assert list(right.lines[1].get_ydata()) == list(second.curve["train_loss"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "gradient_norm"}, "track=gradient_norm"),
        ({"metric": "train_los"}, "Did you mean 'train_loss'"),
        ({"kind": "path"}, "several values"),
        ({"x": "steps"}, "unknown x axis"),
        ({"labels": ["a", "b"]}, "2 labels for 1 curve"),
        ({"size": (900, 4)}, "inches from 2 to 30"),
        ({"path": "figure"}, "must end in its format"),
    ],
)
def test_plot_refuses(options, message):
    with pytest.raises(sgdrun.InputError, match=message):
        sgdrun.train(*problem(), epochs=1).plot(**options)


def test_a_figure_never_replaces_the_data():
    data = write("train_error.png", "a,y\n" + "".join(f"{i},{i / 3}\n" for i in range(30)))
    before = data.read_bytes()
    sgdrun.train(data=data, target="y", epochs=1, name="odd")
    assert "overwrite the input" in run("plot", "odd", "-o", ".", status=2).stderr
    assert data.read_bytes() == before


def test_neither_a_notebooks_backend_nor_a_matplotlibrc_changes_a_figure():
    sgdrun.train(*problem(), epochs=2, name="one")
    arguments = ("plot", "one", "--metric", "train_loss", "--format", "svg", "-o")
    run(*arguments, "plain")
    write(
        "matplotlibrc",
        "axes.formatter.use_mathtext: True\ntext.usetex: True\nsavefig.bbox: tight\nxtick.color: red",
    )
    cli(*arguments, "other", env=os.environ | {"MPLBACKEND": "a_backend_that_is_not_installed"})
    assert Path("other/train_loss.svg").read_text() == Path("plain/train_loss.svg").read_text()


def test_the_example_notebook_runs_in_a_kernel(monkeypatch):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    bar = "from sgdrun import progress\nprogress.REDRAW_SECONDS = 0\nwith progress.progress_bar('t', 2) as show:"
    notebook.cells.append(nbformat.v4.new_code_cell(f"{bar}\n    show('half', 1)"))
    messages = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *more):
            messages.append(str(message["content"]))
            return super().process_message(message, *more)

    monkeypatch.setenv("IPYTHONDIR", str(Path.cwd()))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    Client(notebook, kernel_name="python3", extra_arguments=["--HistoryManager.enabled=False"]).execute()
    assert any('<progress value="0.500">' in message for message in messages)
    for cell in cells:
        assert [output for output in cell.outputs if output.get("name") == "stderr"] == []
        forms = [output.get("data", {}) for output in cell.outputs]
        assert sum("image/png" in form for form in forms) == ("plot(" in cell.source)
        has_table = any("<table>" in form.get("text/html", "") for form in forms)
        assert has_table == cell.source.endswith(("\ntuning", "\ncomparison"))
