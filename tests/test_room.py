"""Data past memory gives the same examples, and the cache removes only what it wrote."""

import mmap
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from examples import QUICKLY, lines, load, table
from helpers import write

import sgdrun
from sgdrun import InputError, prediction
from sgdrun.data import assemble, blocks, cache, room
from sgdrun.data.dataset import arrays_of
from sgdrun.data.tables import encoding, frames
from sgdrun.files import cache_folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SGDRUN_CACHE_DIR", str(tmp_path / "cache"))


def leave_no_memory(monkeypatch):
    monkeypatch.setenv("SGDRUN_CACHE_DIR", os.environ["SGDRUN_CACHE_DIR"] + "2")
    monkeypatch.setattr(room, "fits", lambda size: size < 100)
    monkeypatch.setattr(room, "SPAN", 70)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(frames, "PIECE_ROWS", 60)
    monkeypatch.setattr(frames, "PARQUET_ROWS", 150)
    monkeypatch.setattr(frames, "PARQUET_CELLS", 300)
    monkeypatch.setattr(assemble, "BLOCK_VALUES", 500)
    monkeypatch.setattr(encoding, "BLOCK_VALUES", 500)
    monkeypatch.setattr(encoding, "ROWS_AT_LEAST", 1)
    monkeypatch.setattr(prediction, "BLOCK_ROWS", 110)


def write_data(name, categories):
    generator, count = np.random.RandomState(0), 300
    if name == "t.svm":
        items = (np.flatnonzero(generator.rand(categories) < 2 / categories) for _ in range(count))
        write(
            name,
            lines(*([i % 3, *(f"{n}:{i / 7}" for n in own)] for i, own in enumerate(items)), separator=" "),
        )
        return {"model": "softmax", "standardize": True}
    frame = pl.DataFrame(
        {
            "x": np.where(generator.rand(count) < 0.1, np.nan, generator.randn(count)),
            "euro": [f"{1 + i % 9}.{i:03},5" for i in range(count)],
            "day": np.datetime64("2020-01-01") + generator.randint(0, 900, count),
            "k": [f"k{n}" for n in generator.randint(0, categories, count)],
            "code": [f"c{i}" for i in range(count)],
            "w": generator.rand(count),
            "y": generator.choice(["a", "b", "c", ""], count).tolist(),
        }
    )
    frame.write_csv(name) if name == "t.csv" else frame.write_parquet(name, row_group_size=100)
    return {"target": "y", "weight": "w", "class_weight": "balanced"}


def is_mapped(array):
    return isinstance(array, mmap.mmap) or (
        getattr(array, "base", None) is not None and is_mapped(array.base)
    )


@pytest.mark.parametrize("categories", [3, 90])  # dense and sparse
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.svm"])
def test_past_memory_all_is_as_in_memory(name, categories, monkeypatch):
    settings = write_data(name, categories) | {"validation_fraction": 0.1, "shuffle_seed": 1}
    quickly = QUICKLY | {"epochs": 2}
    in_memory, run = load(name, **settings), sgdrun.train(data=name, **settings, **quickly)
    expected = run.predict_proba(name)
    leave_no_memory(monkeypatch)
    for mapped in (load(name, **settings), load(name, **settings)):  # prepared, and from the cache
        assert (mapped.fingerprint, mapped.description) == (in_memory.fingerprint, in_memory.description)
        arrays = [array for array in arrays_of(mapped.splits["train"]) if array.size]
        assert all(is_mapped(array) and array.ctypes.data % 64 == 0 for array in arrays)
    again = sgdrun.train(data=name, force=True, **settings, **quickly)
    np.testing.assert_array_equal(again.weights, run.weights)
    np.testing.assert_allclose(again.predict_proba(name), expected, rtol=1e-12)
    assert len(list(cache_folder("data").iterdir())) == 1


def test_what_cannot_fit_gets_a_message(monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda: 100_000_000)
    with pytest.raises(InputError, match="weights for 1 output × 90,000,000 features take 720 MB"):
        load(write("t.svm", "1 90000000:1\n-1 1:1\n"))
    with pytest.raises(InputError, match=r"too large for memory.*SGDRUN_CACHE_DIR"):
        room.allocate(10**17, np.uint8)


def test_the_cache_is_private_and_removes_only_its_own(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 0)
    folder = cache_folder("data")
    others = {
        write(folder / name, "x,y\n1,1.5\n2,2.5\n3,3.5\n")
        for name in ("mine.csv", "0" * 32, f".{'0' * 32}.tmp")
    }
    abandoned = write(folder / f".{'1' * 32}.tmp", cache.SIGNATURE)
    for path in (*others, abandoned):
        os.utime(path, (0, 0))
    load(folder / "mine.csv", target="y")
    table("x,y\n5,1.5\n6,2.5\n7,3.5\n")
    (entry,) = set(folder.iterdir()) - others
    assert all(path.exists() for path in others)
    assert sys.platform == "win32" or entry.stat().st_mode & 0o077 == 0


FORKING = """
import multiprocessing, sgdrun
def train(data):
    return sgdrun.train(data=data, target="y", epochs=1, engine="numpy").status
train("a.csv")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(train, ["a.csv"]).get(60))
    pool.apply_async(train, ["b.csv"]).get(60)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_uses_the_cache_or_fails_at_once():
    write("a.csv", "x,y\n1,1.5\n2,2.5\n3,3.5\n")
    write("b.csv", "x,y\n4,1.5\n5,2.5\n6,3.5\n")
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert done.stdout == "finished\n"
    assert 'get_context("spawn")' in done.stderr
