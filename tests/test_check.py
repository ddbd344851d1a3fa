import csv
import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import ROOT, write

from sgdrun import assignment
from sgdrun.cli import cli
from sgdrun.course.examine import CHECKS, judge
from sgdrun.course.loading import Solution

PLAIN = (ROOT / "tests/solutions/plain.py").read_text()
NOTEBOOK = (ROOT / "tests/solutions/notebook.txt").read_text()
BESIDE = """import numpy, mnist_that_is_missing
def probabilities(z):
    return numpy.exp(z) / numpy.exp(z).sum()
data = mnist_that_is_missing.load()
"""
GRADIENT, ERROR, LOSS, ONE_RANDOM, ONE_SCAN, RANDOM, SCAN, DESCENT, NESTEROV, MOMENTUM, ADAM, LINE = CHECKS

# A change to the right solution, the functions that it breaks, and words of the bug that must be named.
BUGS = [
    (" + gamma * W\n", "\n", [GRADIENT, ONE_RANDOM, RANDOM, SCAN, NESTEROV, ADAM], "penalty is missing"),
    ("+ gamma * W\n", "+ 2 * gamma * W\n", [GRADIENT, ONE_SCAN, RANDOM, MOMENTUM], "penalty is doubled"),
    ("+ gamma * W\n", "+ gamma * W / len(ii)\n", [GRADIENT, RANDOM, SCAN, ADAM], "penalty is divided by B"),
    ("+ gamma * W\n", "- gamma * W\n", [GRADIENT, SCAN], "penalty has the wrong sign"),
    ("X.T / len(ii)", "X.T", [GRADIENT, RANDOM, SCAN, DESCENT], "a sum is taken for the mean"),
    ("X.T / len(ii)", "X.T / Xs.shape[1]", [GRADIENT, ONE_RANDOM, SCAN], "divided by n"),
    ("X.T / len(ii) + gamma * W", "X.T", [GRADIENT, RANDOM], "penalty is missing; a sum"),
    ("axis=0, keepdims", "axis=1, keepdims", [GRADIENT, LOSS, ONE_SCAN, RANDOM, SCAN], "wrong axis: the ex"),
    ("sum(axis=0, keepdims=True)", "sum()", [GRADIENT, LOSS, RANDOM], "wrong axis: the whole"),
    ("Xs[:, ii], Ys[:, ii]", "Xs, Ys; ii = X.T", [GRADIENT], "ii is ignored"),
    ("Xs[:, ii], Ys[:, ii]", "Xs[:, ii].reshape(784, -1), Ys", [GRADIENT, SCAN], "size of MNIST"),
    (") != Ys", ") == Ys", [ERROR], "accuracy"),
    ("np.mean((W", "np.sum((W", [ERROR], "not divided by n"),
    ("gamma / 2 *", "gamma *", [LOSS], "doubled"),
    ("norm(W) ** 2", "norm(W)", [LOSS], "not squared"),
    ("W -= alpha", "W += alpha", [ONE_RANDOM, SCAN], "goes up"),
    ("range(n // B)]", "range(n // B - 1)]", [ONE_SCAN, SCAN, MOMENTUM, ADAM], "batch is skipped"),
    ("range(n // B)]", "range(1, n // B)]", [ONE_SCAN, SCAN], "batch is skipped"),
    ("i * B, i * B + B", "i, i + B", [SCAN], "one example after"),
    ("i * B, i * B + B", "i * B, i * B + B - 1", [SCAN], "wrong size"),
    ("np.arange(i * B, i * B + B)", "np.random.randint(0, n, B)", [ONE_SCAN, SCAN], "stored order"),
    ("for _ in range(num_epochs) for", "for _ in range(num_epochs + 1) for", [SCAN], "number of updates"),
    ("range(num_epochs * n // B)", "range(num_epochs * n)", [RANDOM], "number of updates"),
    ("range(num_epochs * n // B)", "range(num_epochs)", [ONE_RANDOM, RANDOM], "number of updates"),
    (
        "range(num_epochs * n // B)",
        "range(1, num_epochs * n // B)",
        [ONE_RANDOM, RANDOM],
        "number of updates",
    ),
    ("append(W.copy())", "append(W)", [ONE_RANDOM, ONE_SCAN, RANDOM, SCAN, DESCENT], "all one array"),
    ("W0.copy(), [W0]", "W0, [W0]", [SCAN], "all one array"),
    ("append(W.copy())", "append(W0)", [SCAN], "never updated"),
    ("randint(0, n, B)", "randint(0, n - 1, B)", [ONE_RANDOM, RANDOM], "not uniform"),
    ("randint(0, n, B)", "randint(1, n, B)", [ONE_RANDOM, RANDOM], "not uniform"),
    ("randint(0, n, B)", "uniform(0, n - 1, B).round().astype(int)", [ONE_RANDOM, RANDOM], "not uniform"),
    ("randint(0, n, B)", "randint(0, n, 1).repeat(B)", [RANDOM], "not uniform"),
    ("randint(0, n, B)", "choice(n, B, replace=False)", [RANDOM], "without replacement"),
    ("randint(0, n, B)", "RandomState(1).randint(0, n, B)", [ONE_RANDOM, RANDOM], "again and again"),
    ("draw(Xs", "scan(Xs", [ONE_RANDOM, RANDOM], "stored order"),
    (
        "[np.random.randint(0, n, B) for _ in range(num_epochs * n // B)]",
        "[ii for _ in range(num_epochs) for ii in np.random.permutation(n).reshape(-1, B)]",
        [ONE_RANDOM, RANDOM],
        "shuffled",
    ),
    ("if t % monitor_period == 0", "if True", [RANDOM, SCAN], "monitor_period is not"),
    ("if t % monitor_period", "if t * len(ii) % monitor_period", [RANDOM], "monitor_period is not"),
    ("if t % monitor_period", "if t * len(ii) % (12 * monitor_period)", [SCAN], "monitor_period is not"),
    ("if t % monitor_period", "if (ii[0] + 1) % monitor_period", [ONE_SCAN], "again in each epoch"),
    ("    return models\n", "", [SCAN, ADAM], "no return"),
    ("W, V, models = W0, W0,", "W, V, models = W0, 0,", [NESTEROV], "V starts at 0"),
    ("beta * V - alpha *", "beta * V - (1 - beta) * alpha *", [MOMENTUM], "1 − beta"),
    ("np.sqrt(r_hat + eps)", "(np.sqrt(r_hat) + eps)", [ADAM], "outside the square root"),
    ("s / (1 - rho1**t), r / (1 - rho2**t)", "s, r", [ADAM], "correction is missing"),
    ("s_hat, r_hat = s", "s, r = s_hat, r_hat = s", [ADAM], "carried into"),
    ("**t", "**((t + 3) // 4)", [ADAM], "counts epochs"),
    ("slopes = 2 *", "slopes =", [LINE], "factor 2"),
    ("/ len(rows)", "", [LINE], "a sum"),
    ("/ len(rows)", "/ batch_size", [LINE], "short last batch"),
    ("range(0, len(y), batch", "range(0, len(y) - batch_size + 1, batch", [LINE], "batch is skipped"),
    ("in range(epochs)", "in range(epochs + 1)", [LINE], "number of updates"),
    ("generator.shuffle(order)", "pass", [LINE], "not shuffled"),
    ("generator.shuffle(order)", "random.Random(seed).shuffle(order)", [LINE], "again and again"),
    ("generator.shuffle(order)", "order = generator.choices(order, k=len(y))", [LINE], "with replacement"),
    ("generator.shuffle(order)", "random.shuffle(order)", [LINE], "seed is not used"),
    ("order = list(range(len(y)))", "order = order if _ else list(range(len(y)))", [LINE], "fresh"),
    ("b - y) ** 2)", "b - y) ** 2) / 2", [LINE], "halved"),
]


@pytest.fixture
def verdicts(monkeypatch):
    """Judges in this process, which is much quicker."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def of(source, names):
        path = write("solution.py", source).absolute()
        solution = Solution(path, names)
        return [judge(name, solution, path.parent) for name in names]

    return of


def check(*arguments, status):
    result = CliRunner().invoke(cli, ["check", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


@pytest.mark.parametrize(("right", "wrong", "names", "words"), BUGS, ids=[bug[3] for bug in BUGS])
def test_each_usual_bug_is_named(verdicts, right, wrong, names, words):
    assert right in PLAIN
    for verdict in verdicts(PLAIN.replace(right, wrong), names):
        assert verdict.status != "right"
        assert words in "; ".join(verdict.bugs), verdict
        assert len(verdict.bugs) == 1 + words.count("; "), verdict


def test_an_unusual_bug_gets_its_first_update_and_a_call_that_repeats_it(verdicts):
    source = PLAIN.replace("W -= alpha *", "W -= (1.01 if t > 6 else 1) * alpha *")
    scan, at_random = verdicts(source, [SCAN, RANDOM])
    assert scan.bugs == at_random.bugs == []
    assert at_random.difference.startswith("update 7,")
    row, column, found, expected = re.fullmatch(
        r"update 7, on examples 6, 7, 8, gives W\[(\d), (\d)\] = (\S+), not (\S+)", scan.difference
    ).groups()
    *setup, call = scan.call.split("\n")
    for namespace, value in ((runpy.run_path("solution.py"), found), (dict(vars(assignment)), expected)):
        exec("\n".join(setup), namespace)
        assert eval(call, namespace)[7][int(row), int(column)] == pytest.approx(float(value), rel=1e-5)


def test_a_bug_shows_only_where_it_matters(verdicts):
    found = verdicts(PLAIN.replace("+ gamma * W\n", "+ gamma * W / len(ii)\n"), [ERROR, ONE_SCAN, SCAN])
    assert [verdict.status for verdict in found] == ["right", "right", "wrong"]


def test_an_ignored_argument_is_found(verdicts):
    (verdict,) = verdicts(PLAIN.replace("W -= alpha *", "W -= 0.1 *"), [SCAN])
    assert verdict.difference.startswith("update 1,")
    assert verdict.bugs == ["alpha is ignored: it is always 0.1"]


def test_sgdruns_own_functions_are_right(verdicts):
    found = verdicts("from sgdrun.assignment import *\nfrom sgdrun import minibatch_sgd", list(CHECKS))
    assert [(verdict.status, verdict.notes) for verdict in found] == [("right", [])] * len(CHECKS)


@pytest.mark.parametrize("seed", range(5))
def test_fair_draws_pass_whatever_the_seed(verdicts, seed):
    source = PLAIN.replace("np.random.randint", "GENERATOR.integers")
    (verdict,) = verdicts(f"{source}\nGENERATOR = np.random.default_rng({seed})", [RANDOM])
    assert verdict.status == "right"


def test_right_solutions_pass_in_any_style():
    write("class/beside.py", BESIDE)
    paths = [write("class/plain.py", PLAIN), write("class/notebook.py", NOTEBOOK)]
    write("numpy.py", "raise SystemExit")
    plain, notebook = map(json.loads, check(*map(str, paths), "--json", status=0).splitlines())
    assert [(v["function"], v["notes"]) for v in plain["functions"]] == [(name, []) for name in CHECKS]
    notes = {verdict["function"]: " ".join(verdict["notes"]) for verdict in notebook["functions"]}
    assert len(notes) == 9
    assert "percentage" in notes[ERROR]
    assert "changes the caller's W0" in notes[ONE_SCAN]
    assert "random.Random" in notes[LINE]
    assert sorted(path.name for path in Path("class").iterdir()) == ["beside.py", "notebook.py", "plain.py"]


def test_a_crash_or_an_endless_loop_costs_only_its_own_row():
    def with_line(line):
        return PLAIN.replace("    return np.mean((W", f"    {line}\n    return np.mean((W")

    files = {
        "loop.py": with_line("while True: pass"),
        "crash.py": with_line("import os; os._exit(0)"),
        "=syntax.py": "def sgd_minibatch(:",
        "other.py": "def main(): pass",
        "lacks.py": "import missing\ndef multinomial_logreg_error(Xs, Ys, W):\n    return missing.error(W)",
    }
    output = check(*(str(write(*file)) for file in files.items()), "--csv", "--timeout=2", "-j2", status=1)
    rows = {(row["file"], row["function"]): row for row in csv.DictReader(output.splitlines())}
    assert [rows["loop.py", name]["status"] for name in (GRADIENT, ERROR, LOSS)] == [
        "right",
        "timeout",
        "not checked",
    ]
    assert (
        f"line {files['loop.py'].splitlines().index('    while True: pass') + 1}"
        in rows["loop.py", ERROR]["difference"]
    )
    assert rows["crash.py", ERROR]["status"] == "error"
    assert rows["'=syntax.py", ""]["difference"].startswith("line 1: SyntaxError")
    assert "none of the assignment's functions" in rows["other.py", ""]["difference"]
    assert re.search("line 3: .* line 1: ModuleNotFoundError", rows["lacks.py", ERROR]["difference"])


def test_what_a_student_and_a_teacher_read():
    start = PLAIN[: PLAIN.index("def descend")]
    write("ada.py", start)
    write("bob.py", start.replace("+ gamma * W\n", "+ gamma * W / len(ii)\n"))
    alone = check("bob.py", status=1)
    assert "cause   the penalty is divided by B" in alone
    assert "multinomial_logreg_grad_i(Xs, Ys, numpy.array([7, 2, 9]), 0.5, W)" in alone
    table = " ".join(check("ada.py", "bob.py", status=1).split())
    assert f"ada.py right 3 of 3 bob.py wrong 2 of 3 {GRADIENT}: the penalty is divided by B" in table
    check("nobody.py", status=2)
