"""What the other methods, losses and inputs cost beside the plain ones, and the fit as a command."""

import datetime
import sys
from pathlib import Path

import numpy as np
import polars as pl
from datasets import gaussian, text_like
from harness import CONFIGS, HERE, SGDRUN, header, process, race, row, timed
from interfaces import cold, contest, start, test_error_in
from sklearn.linear_model import LinearRegression, LogisticRegression
from training import own

import sgdrun
from sgdrun.config import Config
from sgdrun.data.load import load_dataset
from sgdrun.data.rows import Split, as_rows
from sgdrun.sklearn import SGDClassifier, SGDRegressor
from sgdrun.training.resolve import resolve

SOLUTION = """
import numpy as np

def multinomial_logreg_grad_i(Xs, Ys, ii, gamma, W):
    p = np.exp(W @ Xs[:, ii])
    return (p / p.sum(axis=0) - Ys[:, ii]) @ Xs[:, ii].T / len(ii) + gamma * W

def sgd_minibatch(Xs, Ys, gamma, W, alpha, B, num_epochs, monitor_period):
    models = []
    for t in range(num_epochs * Xs.shape[1] // B):
        W = W - alpha * multinomial_logreg_grad_i(Xs, Ys, np.random.randint(0, Xs.shape[1], B), gamma, W)
        if (t + 1) % monitor_period == 0:
            models.append(W)
    return models
"""


@sgdrun.step_rule("own-momentum", beta=0.9)
def own_momentum(w, g, m, v, step):
    m *= step.beta
    m += g
    return w - step.alpha * m, m, v


def costs():
    """Training time over that of plain SGD at the same batch size."""
    words, y = text_like(120_000, 2)
    data = {
        "MNIST": (load_dataset(Config(data="mnist")).splits["train"], "softmax", 10),
        "a million sparse features": (Split(as_rows(words, "float64"), y), "logistic", 1),
    }
    header("Other methods, as a multiple of plain SGD's training time", "setting", "B", *data, "limit")
    for changes, B, limit in [
        ({"optimizer": "saga"}, 1, 2.5),
        ({"optimizer": "svrg"}, 1, 4),
        ({"optimizer": "miso", "alpha": None}, 1, 2.5),
        ({"optimizer": "momentum"}, 60, 5),
        ({"optimizer": "own-momentum"}, 60, ""),
        ({"optimizer": "adam"}, 60, ""),
        ({"optimizer": "adagrad"}, 60, ""),
        ({"l1": 1e-6}, 60, ""),
        ({"model": "squared-hinge"}, 60, ""),
    ]:
        multiples = []
        for examples, model, outputs in data.values():
            plain = Config(
                model=model, bias=False, alpha=0.001, gamma=1e-4, batch_size=B, epochs=3, engine="compiled"
            )
            configs = [plain, plain.replace(**changes)]
            problems = [
                resolve(each.replace(checkpoint_every=10**15), examples, outputs, False) for each in configs
            ]
            times, _ = race(dict(enumerate(map(own, problems))), 3 if limit else 1, warm_up=bool(limit))
            multiple = times[1] / times[0]
            multiples.append(f"**{multiple:.2f}**" if limit and multiple > limit else multiple)
        key, value = next(iter(changes.items()))
        row("a user's momentum rule" if value == "own-momentum" else f"`{key}={value}`", B, *multiples, limit)


def sales(n):
    generator = np.random.default_rng(0)
    days = generator.integers(0, 1000, n)
    frame = pl.DataFrame(generator.standard_normal((n, 10)).round(3))
    return frame.with_columns(
        shop=pl.Series(generator.choice(list("ABCDEFGH"), n)),
        date=pl.Series([datetime.date(2020, 1, 1) + datetime.timedelta(int(day)) for day in days]),
        y=pl.Series((frame["column_0"].to_numpy() + days / 500 + generator.standard_normal(n)).round(3)),
    )


def fits():
    start("The fit and the new inputs, from call to result")
    for name, n, features, outputs in [
        ("500 × 5", 500, 5, 1),
        ("500 × 5", 500, 5, 3),
        ("100,000 × 200", 100_000, 200, 1),
        ("100,000 × 200", 100_000, 200, 5),
    ]:
        X, y = gaussian(n, features, outputs)
        ours, peer = SGDRegressor(), LinearRegression()
        if outputs > 1:  # the tolerance at which it comes as near to the optimum
            ours, peer = SGDClassifier(), LogisticRegression(tol=1e-6, max_iter=1000)
        calls = [timed(lambda model=model, X=X, y=y: model.fit(X, y)) for model in (ours, peer)]
        work = f"`{type(ours).__name__}()`, {name}" + (f", {outputs} classes" if outputs > 1 else "")
        contest(
            work,
            calls[0],
            f"`{type(peer).__name__}`",
            calls[1],
            lambda model, X=X, y=y: model.score(X, y),
            1e-3,
        )

    sales(5000).write_csv("sales.csv")
    sales(500_000).write_csv("many.csv")
    sales(30_000).write_excel("sales.xlsx")
    for work, file in [
        ("5,000 rows with dates", "sales.csv"),
        ("500,000 rows with dates", "many.csv"),
        ("a workbook of 30,000 rows", "sales.xlsx"),
    ]:
        ours = cold(*SGDRUN, "train", f"data={file}", "target=y", "--force", "--json")
        peer = process(sys.executable, HERE / "sales_script.py", file)
        contest(f"`train`, {work}, first run ever", ours, "pandas, scikit-learn", peer, test_error_in, 0.15)

    header("Commands without a peer", "command", "seconds")
    for number in range(30):
        Path(f"student{number}.py").write_text(SOLUTION)
    plugin = ("--plugin", HERE.parent / "docs/own_methods.py")
    for work, arguments in [
        ("`check`, one file", ["check", "student0.py"]),
        ("`check`, 30 files", ["check", *(f"student{number}.py" for number in range(30))]),
        (
            "`train`, the fit of MNIST at gamma 1e-4",
            ["train", "data=mnist", "gamma=1e-4", "name=fit", "--force"],
        ),
        (
            "`train`, Algorithm 3 with a plugin's Polyak step",
            [*plugin, "train", CONFIGS / "alg3.yaml", "optimizer=polyak", "--force"],
        ),
    ]:
        row(work, race({"own": process(*SGDRUN, *arguments)}, 1)[0]["own"])
    row("`optimum`, MNIST", process(*SGDRUN, "optimum", "fit")()[0])
