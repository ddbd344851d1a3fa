"""A matrix of examples, dense or sparse. Importing SciPy is slow, so it waits until it is needed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SPARSE_BELOW = 0.3  # the share of non-zeros under which skipping the zeros is the faster way to train
LINE_BYTES = 64
MAX_FEATURES = 100_000_000


@dataclass(frozen=True)
class SparseRows:
    """CSR with narrow indices: row i has `values[starts[i]:starts[i + 1]]`, in rising `columns`."""

    starts: Array
    columns: Array
    values: Array
    width: int
    derived: dict[int, Array] = field(default_factory=dict)  # indexes that an engine keeps between runs

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        index = np.int32 if len(self.values) < 2**31 else np.int64
        return csr_array((self.values, self.columns.astype(index), self.starts.astype(index)), self.shape)


Rows = Array | SparseRows


def aligned_zeros(size: int, dtype: np.dtype[Any]) -> Array:
    """Starting on a cache line, so that a vector load need not straddle two."""
    spare = np.zeros(size + LINE_BYTES // dtype.itemsize, dtype)
    skip = -spare.ctypes.data % LINE_BYTES // dtype.itemsize
    return spare[skip : skip + size]


def stored_values(rows: Rows) -> Array:
    return rows.values if isinstance(rows, SparseRows) else rows.reshape(-1)


def is_mostly_zeros(rows: Rows) -> bool:
    return len(stored_values(rows)) < 0.1 * rows.shape[0] * rows.shape[1]


def as_matrix(rows: Rows) -> Any:
    """What NumPy multiplies fastest: an array, or a SciPy matrix where zeros far outnumber the rest."""
    if not isinstance(rows, SparseRows):
        return rows
    return rows.to_scipy() if is_mostly_zeros(rows) else rows.to_scipy().toarray()


def as_rows(matrix: Any, dtype: str, divisor: float = 1) -> Rows:
    """An array or a sound CSR matrix, over `divisor`, in the layout that trains fastest."""
    count, width = matrix.shape
    if not isinstance(matrix, np.ndarray):
        if matrix.nnz > 2 * SPARSE_BELOW * count * width:
            return as_rows(matrix.toarray(), dtype, divisor)
        lengths, columns, values = np.diff(matrix.indptr), matrix.indices, matrix.data
    elif width >= 32 and _share_of_non_zeros(matrix) < SPARSE_BELOW:
        present = matrix != 0
        lengths, values = np.count_nonzero(present, axis=1), matrix[present]
        columns = np.broadcast_to(np.arange(width, dtype=_index_type(width)), matrix.shape)[present]
    else:
        return _converted(matrix, dtype, divisor)
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return SparseRows(starts, columns.astype(_index_type(width)), _converted(values, dtype, divisor), width)


def _share_of_non_zeros(matrix: Array) -> float:
    sample = matrix[:: 1 + len(matrix) // 500]
    return np.count_nonzero(sample) / sample.size if sample.size else 1.0


def _index_type(width: int) -> type:
    return np.uint16 if width <= 2**16 else np.uint32


def _converted(values: Array, dtype: str, divisor: float) -> Array:
    with np.errstate(over="ignore"):
        converted = values if divisor == 1 else np.divide(values, divisor, dtype=dtype)
        return np.require(converted, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


@dataclass(frozen=True)
class Split:
    """Examples with their targets: class numbers from 0 (−1 for a class unknown to training), or values."""

    X: Rows
    y: Array

    def __len__(self) -> int:
        return len(self.y)
