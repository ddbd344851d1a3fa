"""The user's own methods, from a plugin and from Python."""

import dataclasses
import functools
import os
import subprocess
import sys
from collections import deque
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, invoke_json
from distributed import LocalCluster
from helpers import ROOT, cli, make_problem, result_bytes, write

import sgdrun
from sgdrun.config import build_config, from_keywords
from sgdrun.config.settings import READERS
from sgdrun.engines.choice import why_not_compiled
from sgdrun.methods import plugins
from sgdrun.methods.fingerprint import fingerprint
from sgdrun.methods.parts import REGISTERS
from sgdrun.runner import execute, produce
from sgdrun.runner.job import JobMaker
from sgdrun.sklearn import SGDRegressor
from sgdrun.training.trainer import Trainer

EXAMPLE = ROOT / "docs/own_methods.py"
IMPORTS = "import numpy as np\nimport sgdrun\n"
ALL_KINDS = f"""{IMPORTS}
@sgdrun.step_rule("lion", mix=0.9)
def lion(w, g, m, v, step):
    return w - step.alpha * np.sign(step.mix * m + (1 - step.mix) * g), 0.99 * m + 0.01 * g, v

@sgdrun.schedule("poly", power=1)
def poly(t, total, power):
    return (1 - t / total) ** power

@sgdrun.sampler("flip", shuffled=True)
def flip(n, epoch, generator, shuffled):
    order = generator.permutation(n) if shuffled else np.arange(n)
    return order[::-1] if epoch % 2 else order

@sgdrun.loss("quantile", task="amounts", level=0.5)
def quantile(z, y, level):
    z -= y
    return np.maximum(-level * z, (1 - level) * z), (z > 0) - level
"""
ALL_CHOSEN = {"optimizer": "lion", "schedule": "poly", "algorithm": "flip", "model": "quantile"}
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(40, 3))
AMOUNTS = X @ [1, -2, 0.5] + 0.3 * GENERATOR.normal(size=40)
AS_GIVEN = ("standardize=false", "bias=false", "test_fraction=0", "engine=numpy")
ON_AMOUNTS, ON_CLASSES = ("data=amounts.npz", *AS_GIVEN), ("data=classes.npz", *AS_GIVEN)
IN_ORDER = ("algorithm=4", "batch_size=10", "epochs=2")
BATCHES = [slice(start % 40, start % 40 + 10) for start in range(0, 80, 10)]


@pytest.fixture(autouse=True)
def forget(in_empty_folder, monkeypatch):
    """Call it to be as a process that never saw a plugin."""
    np.savez("amounts.npz", X=X, y=AMOUNTS), np.savez("classes.npz", X=X, y=AMOUNTS > 0)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = [(register, dict(register)) for register in (*REGISTERS.values(), READERS)]

    def forget():
        for register, content in before:
            register.clear()
            register.update(content)

    yield forget
    forget()


def words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def trained(plugin, *arguments):
    (run,) = invoke_json("--plugin", plugin, "train", *arguments)
    result = sgdrun.load_run(run["dir"])
    result.cached = run["cached"]
    return result


def gradient(w, rows):
    return 2 * X[rows].T @ (X[rows] @ w - AMOUNTS[rows]) / 10


def test_the_examples_polyak_step():
    w = np.zeros(3)
    for rows in BATCHES:
        g = gradient(w, rows)
        w -= min(0.2, np.mean((X[rows] @ w - AMOUNTS[rows]) ** 2) / (g @ g)) * g
    run = trained(EXAMPLE, *ON_AMOUNTS, *IN_ORDER, "optimizer=polyak", "alpha=1", "cap=0.2")
    np.testing.assert_allclose(run.weights[0], w)
    assert run.curve["passes"][-1] == 2


def test_the_examples_schedule_free_sgd_reports_its_mean():
    iterates = [np.zeros(3)]
    for rows in BATCHES:
        mean = np.mean(iterates[1:] or iterates, axis=0)
        iterates.append(iterates[-1] - 0.1 * gradient(0.1 * iterates[-1] + 0.9 * mean, rows))
    run = trained(EXAMPLE, *ON_AMOUNTS, *IN_ORDER, "optimizer=schedule-free", "alpha=0.1")
    np.testing.assert_allclose(run.weights[0], np.mean(iterates[1:], axis=0))


def test_the_examples_hinge_loss_is_used_without_its_plugin(forget):
    w, signs = np.zeros(3), np.sign(AMOUNTS)
    for rows in BATCHES:
        w += 0.5 * (signs[rows] * (signs[rows] * (X[rows] @ w) < 1)) @ X[rows] / 10
    run = trained(EXAMPLE, *ON_CLASSES, *IN_ORDER, "model=hinge", "alpha=0.5")
    forget()
    assert run.train_loss == pytest.approx(np.maximum(1 - signs * (X @ w), 0).mean())
    assert (run.dir / "plugin.py").read_text() == EXAMPLE.read_text()
    assert (sgdrun.load_run(run.dir).predict(X) == (X @ w > 0)).all()
    assert len(invoke("predict", run.dir, "classes.npz").stdout.splitlines()) == 41
    assert "Confusion matrix" in invoke("show", run.dir).stdout
    assert "--plugin" in invoke("train", run.dir / "config.yaml", status=2).stderr


def test_a_rule_a_schedule_a_sampler_and_a_loss_work_together():
    w, m, stored = np.zeros(3), np.zeros(3), np.arange(40)
    for t, rows in enumerate(np.split(np.concatenate([stored, stored[::-1]]), 8)):
        g = ((X[rows] @ w > AMOUNTS[rows]) - 0.8) @ X[rows] / 10
        w, m = w - 0.1 * (1 - t / 8) ** 2.5 * np.sign(0.5 * m + 0.5 * g), 0.99 * m + 0.01 * g
    keys = ALL_CHOSEN | {"mix": 0.5, "power": 2.5, "shuffled": "false", "level": 0.8, "alpha": 0.1}
    run = trained(write("all.py", ALL_KINDS), *ON_AMOUNTS, *words(keys), "batch_size=10", "epochs=2")
    np.testing.assert_allclose(run.weights[0], w)
    assert run.train_error == pytest.approx(np.mean((X @ w - AMOUNTS) ** 2))


def test_own_keys_are_swept_listed_and_plotted(forget):
    keys = ALL_CHOSEN | {"mix": "0.5,0.9", "power": "1,2.5", "shuffled": "true,false", "alpha": 0.1}
    sweep = (
        "--plugin",
        write("all.py", ALL_KINDS),
        "sweep",
        *ON_AMOUNTS,
        *words(keys),
        "name=own",
        "epochs=2",
    )
    assert len({run["id"] for run in invoke_json(*sweep)}) == 8
    assert {run["cached"] for run in invoke_json(*sweep)} == {True}
    forget()
    header, *rows = invoke("list", "power>2").stdout.splitlines()
    assert ({"mix", "shuffled"} <= set(header.split()), len(rows)) == (True, 4)
    figure, *_ = invoke("plot", "own", "--kind", "curves", "--format", "svg").stdout.split()
    assert "power = 2.5" in Path(figure).read_text()


def test_own_keys_are_tuned_and_methods_compared():
    write(
        "polyak.yaml", "data: amounts.npz\noptimizer: polyak\nalpha: 1\ncap: 0.001\nepochs: 2\nengine: numpy"
    )
    invoke("--plugin", EXAMPLE, "tune", "polyak.yaml", "--search", "cap", "--trials", "12", "-o", "best.yaml")
    assert trained(EXAMPLE, "best.yaml").config["cap"] > 0.01
    methods = "[{name: tiny, search: none}, {name: tuned, search: [cap]}]"
    write("both.yaml", f"base: polyak.yaml\nseeds: 3\nsearch_seeds: 1\nfactor: 4\nmethods: {methods}")
    table = invoke("--plugin", EXAMPLE, "compare", "both.yaml").stdout
    assert "better" in next(line for line in table.splitlines() if line.startswith("tuned"))


RULE = IMPORTS + "{}\n@sgdrun.step_rule('{}')\ndef rule(w, g, m, v, step):\n    return w - {} * g, m, v\n"
WITH_RULE = (*ON_AMOUNTS, "optimizer=mine", "alpha=1", "epochs=1")


def test_a_run_is_reused_until_anything_that_the_plugin_reads_changes(monkeypatch):
    plugin = write("mine.py", RULE.format("import os\nRATE = float(os.environ['RATE'])", "mine", "RATE"))
    monkeypatch.setenv("RATE", "0.1")
    first = trained(plugin, *WITH_RULE)
    assert trained(write("moved.py", plugin.read_text()), *WITH_RULE).cached
    monkeypatch.setenv("RATE", "0.2")
    assert trained(plugin, *WITH_RULE).weights == pytest.approx(2 * first.weights)
    assert not trained(write("mine.py", plugin.read_text() + "# edited"), *WITH_RULE).cached


def test_the_files_that_a_plugin_imports_are_in_the_id():
    write(
        "mine.py", RULE.format("def rate():\n    import outer\n    return outer.inner.RATE", "mine", "rate()")
    )
    write("outer.py", "import inner")
    weights = []
    for rate in (0.1, 0.25):
        write("inner.py", f"RATE = {rate}")
        weights.append(trained("mine.py", *WITH_RULE).weights)
        del sys.modules["outer"], sys.modules["inner"]
    assert weights[1] == pytest.approx(2.5 * weights[0])


def test_a_plugin_with_a_state_of_its_own_is_named_and_never_reused():
    plugin = write("mine.py", RULE.format("noise = np.random.default_rng(0)", "mine", "noise.random() / 9"))
    assert "cannot be repeated" in invoke("--plugin", plugin, "sweep", *WITH_RULE, "seed=0,1").stderr
    assert not trained(plugin, *WITH_RULE).cached


@pytest.mark.parametrize("keys", [ALL_CHOSEN | {"iterate": "average"}, {"optimizer": "schedule-free"}])
def test_a_killed_run_resumes_exactly(keys, monkeypatch):
    plugins.load_file(EXAMPLE), plugins.load_file(write("all.py", ALL_KINDS))
    keys = keys | {"data": "amounts.npz", "alpha": 0.05, "batch_size": 7, "epochs": 3, "engine": "numpy"}
    job = JobMaker()(build_config(from_keywords(keys)))
    produce.obtain(job, Path("whole"))
    monkeypatch.setattr(execute, "SAVE_EVERY_SECONDS", -1)
    seen = []

    def stop_midway(progress):
        seen.append(progress.fraction)
        if len(seen) == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        produce.obtain(job, Path("runs"), observer=stop_midway)
    produce.obtain(job, Path("runs"), observer=stop_midway)
    assert seen[9] == seen[8]
    assert result_bytes("runs") == result_bytes("whole")


SWEEP = ("sweep", *ON_AMOUNTS, "alpha=0.05", "epochs=2", "batch_size=7", "seed=0,1")


def test_worker_processes_give_the_same_runs():
    plugin = write("all.py", f"{ALL_KINDS}\nimport os\nopen(f'loaded-by-{{os.getpid()}}', 'w').close()")
    invoke("--plugin", plugin, *SWEEP, *words(ALL_CHOSEN), "-j", "1", "--runs-dir", "here")
    always = "from sgdrun.runner import pool\npool.PROCESSES_ABOVE_SECONDS = 0"
    cli("--plugin", plugin, *SWEEP, *words(ALL_CHOSEN), "-j", "2", prelude=always)
    assert len(list(Path().glob("loaded-by-*"))) >= 3
    assert result_bytes("runs") == result_bytes("here") != {}


def test_a_cluster_runs_each_version_of_a_plugin_and_then_the_built_in_again(forget, monkeypatch):
    Path("elsewhere").mkdir()
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(
        n_workers=0, processes=False, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        remote = ("--scheduler", cluster.scheduler_address)
        options = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-nanny",
        ]
        call = [sys.executable, "-m", "dask", "worker", remote[1], "--nthreads", "1", *options]
        with subprocess.Popen(call, cwd="elsewhere", stderr=subprocess.DEVNULL) as worker:
            try:
                for rate in (0.1, 0.2, None):
                    forget()
                    plugin = ["--plugin", write("mine.py", RULE.format("", "adam", rate))] if rate else []
                    invoke(*plugin, *SWEEP, "optimizer=adam", "--runs-dir", "here")
                    invoke(*plugin, *SWEEP, "optimizer=adam", *remote)
                monkeypatch.setenv("RATE", "0.1")
                for head, factor, status, message in [
                    (
                        "",
                        "missing",
                        1,
                        "mine.py, line 6: NameError: name 'missing' is not defined\n    return w",
                    ),
                    ("import os\nRATE = float(os.getenv('RATE', 1))", "RATE", 1, "read other values"),
                    ("def later():\n    import beside", "0.1", 2, "imports files beside it"),
                ]:
                    write("mine.py", RULE.format(head, "mine", factor)), write("beside.py", "")
                    done = invoke("--plugin", "mine.py", *SWEEP, "optimizer=mine", *remote, status=status)
                    assert message in done.stderr
            finally:
                worker.kill()
    assert result_bytes("runs") == result_bytes("here")
    assert len(set(result_bytes("runs").values())) == 12
    assert len(list(Path("runs").glob("*/plugin.py"))) == 4


@pytest.mark.parametrize(
    ("decorator", "arguments", "key", "wrong"),
    [
        ("method('mine')", "w, state, step", "optimizer", "must return an array of shape (1, 3), not list"),
        ("step_rule('mine')", "w, g, m, v, step", "optimizer", "must return (w, m, v)"),
        ("schedule('mine')", "t, total", "schedule", "shaped like t"),
        ("sampler('mine')", "n, epoch, generator", "algorithm", "must return 40 whole numbers"),
        ("loss('mine', task='amounts')", "z, y", "model", "must return (value, slope)"),
    ],
)
def test_a_fault_shows_the_users_own_line(decorator, arguments, key, wrong):
    def complaint(signature, body, status):
        write("mine.py", f"{IMPORTS}@sgdrun.{decorator}\ndef mine({signature}):\n    {body}")
        return invoke(
            "--plugin", "mine.py", "train", *ON_AMOUNTS, f"{key}=mine", "alpha=1", status=status
        ).stderr

    status = 2 if key == "model" else 1  # a loss is tried before training
    assert "mine.py, line 5: KeyError: 'k'\n    return {}['k']" in complaint(
        arguments, "return {}['k']", status
    )
    assert wrong in complaint(arguments, "return [1, 2]", status)
    assert f"must take ({arguments})" in complaint("", "pass", 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:\n", "mine.py, line 1: "),
        ("\nimport not_installed", "mine.py, line 2: ModuleNotFoundError"),
        ("a = 1\0", "mine.py"),
        ("import sgdrun\nsgdrun.method('m', epochs=1)", "'epochs' cannot be a key"),
        ("import sgdrun\nsgdrun.loss('huber', task='amounts')", "'huber' is built in"),
        ("import sgdrun\nsgdrun.method('newton')", "'newton' is built in"),
        ("import sgdrun\n@sgdrun.method\ndef f(w, state, step): pass", "needs a name"),
    ],
)
def test_a_plugin_that_cannot_load_gets_a_message(source, message):
    assert message in invoke("--plugin", write("mine.py", source), "list", status=2).stderr


@pytest.mark.parametrize("choice", ["optimizer=schedule-free", "model=hinge"])
def test_alpha_auto_is_refused_for_what_it_does_not_know(choice):
    done = invoke("--plugin", EXAMPLE, "train", *ON_CLASSES, choice, "alpha=auto", status=2)
    assert "alpha: auto knows nothing of" in done.stderr


def test_a_slope_that_is_not_the_derivative_is_refused():
    sgdrun.loss("wrong", task="amounts")(lambda z, y: ((z - y) ** 2, z - y))
    with pytest.raises(sgdrun.InputError, match="returns the slope"):
        sgdrun.train(X, AMOUNTS, model="wrong", alpha=0.1)


def weights_by(rule, engine):
    sgdrun.step_rule("mine")(rule)
    keys = {"optimizer": "mine", "alpha": 0.02, "batch_size": 7, "epochs": 3, "bias": True, "engine": engine}
    return Trainer(make_problem(X, AMOUNTS, **keys)).fit()


def test_momentum_in_place_with_a_global_is_momentum_on_both_engines(monkeypatch):
    def rule(w, g, m, v, step):
        m *= BETA
        m += g
        w -= step.alpha * m
        return w, m, v

    for beta in (0.5, 0.9):
        monkeypatch.setitem(globals(), "BETA", beta)
        keys = {
            "optimizer": "momentum",
            "beta": beta,
            "alpha": 0.02,
            "batch_size": 7,
            "epochs": 3,
            "bias": True,
        }
        expected = Trainer(make_problem(X, AMOUNTS, **keys)).fit()
        for engine in ("numpy", "compiled"):
            np.testing.assert_allclose(weights_by(rule, engine), expected)


BETA = 0.0


def test_a_rule_with_no_epsilon_signs_and_powers_compiles_to_the_same():
    def rule(w, g, m, v, step):
        v = v + g**2
        change = (
            np.where(step.t > 3, g / np.sqrt(v), np.sign(g)) + np.clip(m, -0.1, 0.1) ** 3 + (g >= 0) * 0.1
        )
        return w - step.alpha * change, g, v

    expected = weights_by(rule, "numpy")
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(weights_by(rule, "compiled"), expected)


def changing_its_step(w, g, m, v, step):
    step.beta += 0.01
    return w - step.beta * g, m, v


def counting(calls):
    return lambda w, g, m, v, step: (calls.append(1) or w - g / (9 + len(calls)), m, v)


@pytest.mark.parametrize(
    "rule",
    [
        lambda w, g, m, v, step: (w - step.alpha * g / np.linalg.norm(g), m, v),
        lambda w, g, m, v, step: (w - step.alpha * np.sign(g) * np.abs(g) ** 0.7, m, v),
        lambda w, g, m, v, step: (w - step.alpha * g if step.t > 2 else w, m, v),
        lambda w, g, m, v, step: (w - step.alpha * g * [1, 2, 3, 4], m, v),
        lambda w, g, m, v, step: (w - step.alpha * g * np.random.rand(), m, v),
        changing_its_step,
        counting([]),
    ],
)
def test_a_rule_that_the_kernels_cannot_follow_runs_on_numpy_at_any_length(rule):
    with pytest.raises(sgdrun.InputError, match="cannot be compiled"):
        weights_by(rule, "compiled")
    problem = make_problem(X, AMOUNTS, optimizer="mine", alpha=0.01, epochs=50_000, bias=True, engine=None)
    assert problem.config.engine == "numpy"


def test_an_own_loss_compiles_to_the_same():
    plugins.load_file(write("all.py", ALL_KINDS))
    problem = make_problem(X, AMOUNTS, model="quantile", level=0.8, alpha=0.1, batch_size=7)
    assert why_not_compiled(problem) is None
    np.testing.assert_allclose(Trainer(problem.replace(engine="compiled")).fit(), Trainer(problem).fit())


def test_variants_of_a_rule_in_one_program_keep_their_own_folders():
    runs = []
    for rate in (0.1, 0.2):
        sgdrun.step_rule("mine")(lambda w, g, m, v, step, rate=rate: (w - rate * g, m, v))
        runs.append(sgdrun.train(X, AMOUNTS, optimizer="mine", alpha=1, epochs=1, engine="numpy"))
    assert sgdrun.load_run(runs[1].dir).weights == pytest.approx(2 * sgdrun.load_run(runs[0].dir).weights)


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: int


def in_a_base_class(number):
    base = type("Base", (), {"__module__": __name__, "__mul__": lambda self, other: number})
    return type("Derived", (base,), {"__module__": __name__})()


@pytest.mark.parametrize(
    "holder",
    [
        Slotted,
        Fraction,
        np.random.default_rng,
        in_a_base_class,
        lambda number: deque([number]),
        lambda number: np.full(9999, number),
        lambda number: {"rate": number}.get,
        lambda number: functools.cache(lambda: number),
        lambda number: functools.partial(os.getenv, default=number),
    ],
)
def test_a_fingerprint_sees_a_value_wherever_it_is_held(holder):
    def reading(held):
        return lambda: held

    one, again, other = (fingerprint(reading(holder(number))) for number in (1, 1, 2))
    assert one == again != other


def test_an_estimator_takes_own_keys():
    run = trained(EXAMPLE, *ON_AMOUNTS, *IN_ORDER, "optimizer=polyak", "alpha=1", "cap=0.2")
    keys = {"algorithm": 4, "batch_size": 10, "alpha": 1, "bias": False, "own_keys": {"cap": 0.2}}
    model = SGDRegressor(optimizer="polyak", **keys).partial_fit(X, AMOUNTS).partial_fit(X, AMOUNTS)
    np.testing.assert_allclose(model.coef_, run.weights[0])
