"""Sparse rows hold exactly the matrix that they were made from."""

import numpy as np
import pytest
from helpers import as_sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sgdrun.data.rows import as_rows


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 60)),
    density=st.floats(0, 1),
    values=st.sampled_from([(1,), (1, 7, 255), (1, 256), (-1, 3), (0.5, 2), (1e30, 1)]),
    divisor=st.sampled_from([1, 255]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_rows_come_back_as_they_went_in(seed, shape, density, values, divisor, dtype):
    generator = np.random.RandomState(seed)
    X = generator.choice(values, shape) * (generator.rand(*shape) < density * generator.rand(shape[0], 1))
    rows, expected = as_sparse(X, divisor, dtype), X.astype(dtype) / np.array(divisor, dtype)
    matrix = rows.to_scipy()
    assert matrix.has_canonical_format and matrix.nnz == np.count_nonzero(X)
    np.testing.assert_array_equal(matrix.toarray(), expected, strict=True)
    chosen = generator.randint(0, len(X), 5)
    np.testing.assert_array_equal(rows.take(chosen).to_scipy().toarray(), expected[chosen])


@pytest.mark.parametrize(("last", "bytes_per_value"), [(255, 1), (256, 8), (0.5, 8), (-1, 8)])
def test_one_late_value_that_is_no_byte_keeps_all_as_floats(last, bytes_per_value):
    X = sparse.random_array((4000, 70_000), density=5e-4, format="csr", rng=0)
    X.data[:-1], X.data[-1] = 3, last
    rows = as_rows(X, "float64")
    assert rows.bundles["values"].itemsize == bytes_per_value
    assert (rows.to_scipy() != X).nnz == 0
