import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from sgdrun.config import build_config, from_keywords
from sgdrun.data.rows import Split, sparse_rows
from sgdrun.training.resolve import resolve

ROOT = Path(__file__).parent.parent
CONFIGS = ROOT / "configs"
ALGORITHMS = ["sgd", "sgd-sequential", "minibatch", "minibatch-sequential", "reshuffle", "shuffle-once"]


def command(*arguments, prelude=""):
    """The real command line, after some Python that may tamper with it."""
    return [sys.executable, "-c", f"{prelude}\nfrom sgdrun.cli import main\nmain()", *map(str, arguments)]


def cli(*arguments, status=0, prelude="", **options):
    done = subprocess.run(
        command(*arguments, prelude=prelude), capture_output=True, text=True, timeout=600, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    return [json.loads(line) for line in cli(*arguments, "--json", **options).stdout.splitlines()]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def idx_bytes(array):
    return (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
    )


def write_idx_folder(folder, n=240, zipped=False, joint="-"):
    """Noisy 6 × 6 pictures of three patterns."""
    generator = np.random.RandomState(0)
    patterns = generator.rand(3, 6, 6)
    for split, count in (("train", n), ("t10k", n // 3)):
        labels = generator.randint(0, 3, count)
        images = 255 * (0.25 * patterns[labels] + 0.75 * generator.rand(count, 6, 6))
        for name, array in ((f"images{joint}idx3", images), (f"labels{joint}idx1", labels)):
            content = gzip.compress(idx_bytes(array)) if zipped else idx_bytes(array)
            write(Path(folder, f"{split}-{name}-ubyte" + ".gz" * zipped), content)
    return Path(folder)


def as_sparse(X, divisor=1, dtype=None):
    rows, columns = np.nonzero(X)
    lengths = np.count_nonzero(X, axis=1)
    return sparse_rows(lengths, columns, X[rows, columns], X.shape[1], dtype or X.dtype.name, divisor)


def make_problem(X, y, outputs=1, weights=None, **settings):
    config = build_config(
        from_keywords(
            {"model": "least-squares", "bias": False, "engine": "numpy", "optimizer": "sgd"} | settings
        )
    )
    return resolve(config, Split(X, y, weights), outputs)


def result_bytes(runs_dir):
    """Everything in a runs folder that must repeat exactly."""
    names = ("errors.csv", "model.npz", "checkpoints.npy")
    return {
        (f.parent.name, f.name): f.read_bytes()
        for name in names
        for f in Path(runs_dir).glob(f"[!.]*/{name}")
    }
