from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

import sgdrun
from sgdrun.engines.numpy import NumpyEngine
from sgdrun.threads import serial_blas


def blas_threads():
    return {each["filepath"]: each["num_threads"] for each in serial_blas.libraries.info()}


@pytest.fixture
def before():
    if set(blas_threads().values()) <= {1}:
        pytest.skip("BLAS has one thread anyway")
    return blas_threads()


def test_any_thread_can_hold_blas_after_another_did(before):
    def inside():
        with serial_blas:
            return set(blas_threads().values())

    with ThreadPoolExecutor(1) as other:
        assert [inside(), other.submit(inside).result(), inside()] == [{1}] * 3
    assert blas_threads() == before


def test_blas_is_held_until_the_last_thread_leaves(before):
    with ThreadPoolExecutor(1) as other:
        with serial_blas:
            other.submit(serial_blas.__enter__).result()
        held = other.submit(blas_threads).result()
        other.submit(serial_blas.__exit__).result()
    assert set(held.values()) == {1}
    assert blas_threads() == before


def test_a_sweep_holds_blas_inside_the_callers_own_limit(before, monkeypatch):
    seen, advance = set(), NumpyEngine.advance

    def watched(*arguments):
        seen.update(blas_threads().values())
        return advance(*arguments)

    monkeypatch.setattr(NumpyEngine, "advance", watched)
    with threadpool_limits(2):
        sgdrun.sweep(data="meter-readings", engine="numpy", epochs=1, alpha=[0.01, 0.02], jobs=2)
    assert seen == {1}
