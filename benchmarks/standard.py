"""The four standard runs: training alone, other methods, and whole commands."""

import os
import sys
import tempfile

import numpy as np
import optax
from datasets import FASHION
from harness import CONFIGS, HERE, SGDRUN, check_same, header, losses_in, process, race, ratio, row
from training import objective, own, with_jax

from sgdrun.config import from_keywords, load_config
from sgdrun.runner.job import JobMaker

TARGETS = {"mnist": (5, 5, 4.5, 3.3), str(FASHION): (2, 2, 2, 2)}


def standard_problem(make, number, **changes):
    return make(load_config(CONFIGS / f"alg{number}.yaml", from_keywords(changes))).problem


def standard():
    header(
        "The standard runs, training only", "data", "dtype", "run", "sgdrun (s)", "JAX (s)", "ratio", "target"
    )
    for data, dtype in [
        ("mnist", "float32"),
        ("mnist", "float64"),
        *[(str(FASHION), "float32")] * FASHION.is_dir(),
    ]:
        make = JobMaker()
        for number, target in enumerate(TARGETS[data], 1):
            problem = standard_problem(make, number, data=data, dtype=dtype)
            times, weights = race(
                {"own": own(problem), "jax": with_jax(problem, 100)}, 5 if dtype == "float32" else 2
            )
            check_same(*(objective(problem, W) for W in weights.values()), 1e-3, f"Algorithm {number}")
            name = "MNIST" if data == "mnist" else "Fashion-MNIST"
            row(
                name,
                dtype,
                f"Algorithm {number}",
                *times.values(),
                ratio(times["jax"], times["own"], target),
                target,
            )


def methods():
    make = JobMaker()
    header(
        "What other methods add to `train_seconds`",
        "setting",
        "limit",
        *(f"Algorithm {n}" for n in (1, 2, 3, 4)),
    )
    extras = {
        "schedule=cosine": 0.15,
        "schedule=step": 0.15,
        "algorithm=reshuffle": 0.15,
        "iterate=average": 1,
    }
    changes = {"": {}} | {text: dict([text.split("=")]) for text in extras}
    times = []
    for number in (1, 2, 3, 4):
        variants = {text: own(standard_problem(make, number, **change)) for text, change in changes.items()}
        times.append(race(variants, 7, typical=min)[0])  # a busy host would drown such small differences
    for text, limit in extras.items():
        added = [each[text] / each[""] - 1 for each in times]
        row(f"`{text}`", f"{limit:.0%}", *(f"**{a:+.0%}**" if a > limit else f"{a:+.0%}" for a in added))

    header("Optimizers at B = 60", "optimizer", "run", "sgdrun (s)", "JAX with optax (s)", "ratio", "target")
    for name, alpha, peer in [("momentum", 0.01, optax.sgd(0.01, 0.9)), ("adam", 0.001, optax.adam(0.001))]:
        for number in (3, 4):
            problem = standard_problem(make, number, optimizer=name, alpha=alpha)
            times, weights = race({"own": own(problem), "jax": with_jax(problem, 100, peer)})
            check_same(*(objective(problem, W) for W in weights.values()), 1e-3, name)
            row(name, f"Algorithm {number}", *times.values(), ratio(times["jax"], times["own"], 2), 2)


def commands():
    header(
        "Whole commands on MNIST",
        "work",
        "sgdrun (s)",
        "JAX script (s)",
        "ratio",
        "target",
        "peak MB, sgdrun and JAX",
    )
    sixteen = [f"{alpha:.4g}" for alpha in np.geomspace(0.01, 0.3, 16)]
    for name, command, alphas, target, rounds in [
        ("`train`, Algorithm 4", "train", ["0.05"], 3, 3),
        ("`sweep` of 16", "sweep", sixteen, 6, 1),
    ]:
        ours = process(
            *SGDRUN, command, CONFIGS / "alg4.yaml", f"alpha={','.join(alphas)}", "--force", "--json"
        )
        ours()
        peer = process(sys.executable, HERE / "jax_peer.py", ".", 60, *alphas)
        times, results = race({"own": ours, "jax": peer}, rounds, warm_up=False)
        for found, expected in zip(losses_in(results["own"][0]), results["jax"][0].split(), strict=True):
            check_same(found, float(expected), 1e-3, name)
        peaks = " and ".join(f"{peak:.0f}" for _, peak in results.values())
        row(name, *times.values(), ratio(times["jax"], times["own"], target), target, peaks)
        if command == "train":
            cold = os.environ | {"SGDRUN_CACHE_DIR": tempfile.mkdtemp(dir=".")}
            seconds, (_, peak) = process(*SGDRUN, "train", CONFIGS / "alg4.yaml", "--force", env=cold)()
            row(
                "the same, first run ever",
                seconds,
                times["jax"],
                ratio(times["jax"], seconds, 1.5),
                1.5,
                f"{peak:.0f}",
            )
