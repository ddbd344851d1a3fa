"""A matrix of examples, dense or sparse. Importing SciPy is slow, so it waits until it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdrun.threads import available_cores, map_in_order

Array = NDArray[Any]

SPARSE_BELOW = 0.3  # the share of non-zeros under which skipping the zeros is the faster way to train
LINE_BYTES = 64
BUNDLE_SIZES = (8, 4, 2, 1)
PACKED_AT_ONCE = 50_000  # items, whose scratch arrays stay in the cache
MAX_FEATURES = 100_000_000


@dataclass(frozen=True)
class SparseRows:
    """Row i has the items of `bundles[starts[i]:starts[i + 1]]`, in rising columns.

    A bundle is a record of up to 8 `columns` and as many `values`. Zeros in column 0 fill up the front of a
    row's first bundle. In random order, each cache line of a row costs time: so a row lies in one piece, and
    whole numbers up to 255, such as pixels and counts, stay bytes.
    """

    starts: Array
    bundles: Array
    levels: Array  # what each byte stands for; empty where the values are floats
    width: int
    derived: dict[int, Array] = field(default_factory=dict)  # indexes that an engine keeps between runs

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.levels.dtype

    @property
    def bundle_size(self) -> int:
        return self.bundles["values"].shape[1]

    def _copy(self, name: str) -> Array:
        return _joined(self.bundles[name]).copy().view(self.bundles[name].dtype)

    def values(self) -> Array:
        """As floats, with a row for each bundle."""
        return self.levels[self._copy("values")] if len(self.levels) else self._copy("values")

    def take(self, rows: Array) -> "SparseRows":
        lengths = self.starts[1:][rows] - self.starts[rows]
        starts = _starts_of(lengths)
        at = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return SparseRows(starts, self.bundles.take(at), self.levels, self.width)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        index = np.int32 if value_count(self) < 2**31 else np.int64
        columns, starts = self._copy("columns").astype(index), self.starts.astype(index) * self.bundle_size
        matrix = csr_array((self.values().ravel(), columns.ravel(), starts), self.shape)
        matrix.eliminate_zeros()
        return matrix


Rows = Array | SparseRows


def aligned_zeros(size: int, dtype: np.dtype[Any]) -> Array:
    """Starting on a cache line, so that a vector load need not straddle two."""
    spare = np.zeros(size + LINE_BYTES // dtype.itemsize, dtype)
    skip = -spare.ctypes.data % LINE_BYTES // dtype.itemsize
    return spare[skip : skip + size]


def value_count(rows: Rows) -> int:
    """How many values are stored."""
    return (rows.bundles["values"] if isinstance(rows, SparseRows) else rows).size


def is_mostly_zeros(rows: Rows) -> bool:
    return value_count(rows) < 0.1 * rows.shape[0] * rows.shape[1]


def as_matrix(rows: Rows) -> Any:
    """What NumPy multiplies fastest: an array, or a SciPy matrix where zeros far outnumber the rest."""
    if not isinstance(rows, SparseRows):
        return rows
    return rows.to_scipy() if is_mostly_zeros(rows) else rows.to_scipy().toarray()


class Items(NamedTuple):
    """Sparse rows in their plainest form: the number of items in each, and all items in order."""

    lengths: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, dense: Array) -> "Items":
        present, width = dense != 0, dense.shape[1]
        columns = np.broadcast_to(np.arange(width, dtype=_index_type(width)), dense.shape)[present]
        return cls(np.count_nonzero(present, axis=1), columns, dense[present])

    def dense(self, width: int) -> Array:
        dense = np.zeros((len(self.lengths), width), self.values.dtype)
        dense[np.repeat(np.arange(len(dense)), self.lengths), self.columns] = self.values
        return dense


def is_better_dense(items: int, count: int, width: int) -> bool:
    return items > 2 * SPARSE_BELOW * count * width


def sample_step(count: int) -> int:
    """Every so many rows of a dense matrix tell whether it `is_better_sparse`."""
    return 1 + count // 500


def is_better_sparse(sample: Array) -> bool:
    return sample.shape[1] >= 32 and int(np.count_nonzero(sample)) < SPARSE_BELOW * sample.size


def as_rows(matrix: Any, dtype: str, divisor: float = 1) -> Rows:
    """An array or a sound CSR matrix, over `divisor`, in the layout that trains fastest."""
    count, width = matrix.shape
    if not isinstance(matrix, np.ndarray):
        if is_better_dense(matrix.nnz, count, width):
            return as_rows(matrix.toarray(), dtype, divisor)
        return sparse_rows(np.diff(matrix.indptr), matrix.indices, matrix.data, width, dtype, divisor)
    if is_better_sparse(matrix[:: sample_step(count)]):
        return sparse_rows(*Items.of(matrix), width, dtype, divisor)
    return _converted(matrix, dtype, divisor)


def sparse_rows(
    lengths: Array, columns: Array, values: Array, width: int, dtype: str, divisor: float = 1
) -> SparseRows:
    return bundled([lambda: Items(lengths, columns, values)], width, dtype, divisor)


def bundled(
    pieces: Sequence[Callable[[], Items]],
    width: int,
    dtype: str,
    divisor: float = 1,
    empty: Callable[[int, Any], Array] = np.empty,
) -> SparseRows:
    """The rows of all pieces, in arrays that come from `empty`. Each piece is asked for twice, and not kept."""
    threads = available_cores()
    tallies = map_in_order(lambda piece: _tally(piece()), pieces, threads)
    count, items = sum(tally.rows for tally in tallies), sum(tally.bundles[1] for tally in tallies)
    size = next((size for size in BUNDLE_SIZES if items >= 2 * size * count), 1)
    in_bytes = all(tally.in_bytes for tally in tallies)
    first_rows = np.cumsum([0, *(tally.rows for tally in tallies)])
    first_bundles = np.cumsum([0, *(tally.bundles[size] for tally in tallies)])
    total, step = int(first_bundles[-1]), 1 + PACKED_AT_ONCE * count // (items + 1)
    fields = [("columns", _index_type(width), (size,)), ("values", np.uint8 if in_bytes else dtype, (size,))]
    starts, bundles = empty(count + 1, np.int32 if total < 2**31 else np.int64), empty(total, fields)

    def pack(number: int) -> None:
        lengths, columns, values = pieces[number]()
        values = values if in_bytes else _converted(values, dtype, divisor)
        own, first_items = first_bundles[number] + _starts_of(-(-lengths // size)), _starts_of(lengths)
        starts[first_rows[number] : first_rows[number + 1] + 1] = own
        for first in range(0, len(lengths), step):
            last = min(first + step, len(lengths))
            some = slice(first_items[first], first_items[last])
            _fill(bundles[own[first] : own[last]], lengths[first:last], columns[some], values[some])

    map_in_order(pack, range(len(pieces)), threads)
    return SparseRows(starts, bundles, _converted(np.arange(256 if in_bytes else 0), dtype, divisor), width)


class _Tally(NamedTuple):
    rows: int
    bundles: dict[int, int]  # by their size
    in_bytes: bool


def _tally(items: Items) -> _Tally:
    bundles = {size: int((-(-items.lengths // size)).sum()) for size in BUNDLE_SIZES}
    return _Tally(len(items.lengths), bundles, are_bytes(items.values))


def _fill(bundles: Array, lengths: Array, columns: Array, values: Array) -> None:
    shape = bundles["values"].shape
    runs = np.column_stack([-lengths % shape[1], lengths]).ravel()
    is_item = np.repeat(np.tile([False, True], len(lengths)), runs).reshape(shape)
    for name, items in (("columns", columns), ("values", values)):
        padded = np.zeros(shape, bundles[name].dtype)  # a mask on the field itself is far slower
        padded[is_item] = items.astype(padded.dtype, copy=False)
        _joined(bundles[name])[...] = _joined(padded)


def _joined(field: Array) -> Array:
    """Each bundle's share of a field as one element, which NumPy copies several times faster."""
    return field.view(f"V{field.shape[1] * field.itemsize}")


def are_bytes(values: Array) -> bool:
    if values.dtype == np.uint8:
        return True
    with np.errstate(invalid="ignore"):  # the first few mostly tell
        return all((some.astype(np.uint8) == some).all() for some in (values[:1000], values[1000:]))


def _starts_of(lengths: Array) -> Array:
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts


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
    weights: Array | None = None  # of the examples: float64, from 0 up, on any scale

    def __len__(self) -> int:
        return len(self.y)
