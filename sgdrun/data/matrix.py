"""Examples that are numbers already: arrays, images and sparse matrices."""

from numbers import Real
from typing import Any

import numpy as np

from sgdrun.data.dataset import Kind, Recipe
from sgdrun.data.rows import MAX_FEATURES, Array, Rows, SparseRows, Split, as_rows
from sgdrun.errors import InputError


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def sound_csr(matrix: Any, place: str) -> Any:
    """A CSR copy with sorted, distinct indices within its shape: the kernels check no bounds."""
    from scipy import sparse

    try:
        if matrix.format in ("csr", "csc", "bsr"):
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("its index pointers fall")
        else:
            entries = matrix.tocoo()
            matrix = sparse.coo_array((entries.data, entries.coords), entries.shape)
    except (ValueError, TypeError) as error:
        raise InputError(f"{place}: the sparse matrix is malformed ({error}). Build it again.") from None
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix


def number_array(values: Any, place: str) -> Array:
    try:
        array = (
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
        )
        return array if array.dtype.kind in "biufc" else array.astype(np.float64)
    except (ValueError, TypeError):
        raise InputError(
            f"{place}: expected numbers, in rows of one length. For text, use a table."
        ) from None


def number_matrix(values: Any, place: str) -> Any:
    """A finite 2-D array, or a sound CSR matrix, with one example a row. Further axes are flattened."""
    matrix: Any = values if is_sparse(values) else number_array(values, place)
    if matrix.ndim < 2 or 0 in matrix.shape or matrix.dtype.kind == "c":
        raise InputError(
            f"{place}: expected a row of real features for each example, but the shape is {matrix.shape} "
            f"and the type {matrix.dtype}. For a single feature, use X.reshape(-1, 1)."
        )
    if matrix.shape[1] > MAX_FEATURES:
        raise InputError(
            f"{place}: {matrix.shape[1]:,} features, past the limit of {MAX_FEATURES:,}. Use fewer."
        )
    matrix = sound_csr(matrix, place) if is_sparse(matrix) else matrix.reshape(len(matrix), -1)
    stored = matrix.data if is_sparse(matrix) else matrix
    if stored.dtype.kind == "f" and not np.isfinite(stored).all():
        first = int(np.argmin(np.isfinite(stored)))
        row = (
            np.searchsorted(matrix.indptr, first, "right")
            if is_sparse(matrix)
            else first // matrix.shape[1] + 1
        )
        raise InputError(
            f"{place}, example {row}: {stored.flat[first]} is not a finite number. Correct or remove it."
        )
    return matrix


def label_array(values: Any, count: int, place: str) -> Array:
    """One number or text for each example."""
    try:
        labels = np.asarray(values)
        if labels.dtype.kind == "O":  # None and NaN stand for a missing target
            cells = [
                np.nan if str(cell) in ("None", "<NA>", "NaT") and not isinstance(cell, str) else cell
                for cell in labels.flat
            ]
            if not all(isinstance(cell, Real | np.bool_) for cell in cells):
                cells = ["" if cell != cell else str(cell) for cell in cells]
            labels = np.array(cells).reshape(labels.shape)
        labels = labels.astype(str) if labels.dtype.kind == "S" else labels
    except ValueError:
        raise InputError(f"{place}: the targets must be one number or label for each example.") from None
    if labels.shape not in ((count,), (count, 1)) or labels.dtype.kind not in "biufU":
        raise InputError(
            f"{place}: there are {count:,} examples, but the targets have shape {labels.shape} and type "
            f"{labels.dtype}. Give one number or label for each example."
        )
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError(
            f"{place}, example {np.argmax(np.isinf(labels)) + 1}: the target is infinite. Correct it."
        )
    return labels.reshape(count)


def mean_and_spread(values: Array) -> tuple[Array, Array]:
    """Of each column. The spread of a constant column is 1, not the noise of rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        spread = values.std(axis=0, dtype=np.float64)
        varies = (values.min(axis=0) != values.max(axis=0)) & (spread > 0)
        return values.mean(axis=0, dtype=np.float64), np.where(varies, spread, 1.0)


def within_range(rows: Rows, place: str) -> Rows:
    if not np.isfinite(rows.bundles["values"] if isinstance(rows, SparseRows) else rows).all():
        raise InputError(f"{place}: some values are too large for {rows.dtype}. Rescale them.")
    return rows


class Matrix:
    target: str | None = None

    def __init__(self, X: Any, y: Any, place: str, first_index: int | None = None) -> None:
        X = X if is_sparse(X) or np.ma.isMaskedArray(X) else number_array(X, place)
        self.place, self.first_index, self.notes = place, first_index, list[str]()
        self.kind: Kind = "sparse" if is_sparse(X) else "images" if X.ndim > 2 else "array"
        self.image_shape = tuple(X.shape[1:]) if self.kind == "images" else ()
        self.X = number_matrix(X, place)
        self.y = None if y is None else label_array(y, len(self), place)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def labels(self, as_classes: bool | None) -> Array | None:
        return self.y

    def no_target(self) -> InputError:
        return InputError(f"{self.place}: the targets are missing. Give y together with X.")

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        divisor = 255.0 if self.kind == "images" and self.X.dtype == np.uint8 else 1.0
        means, spreads = np.zeros(0), np.zeros(0)
        if standardize and self.kind == "sparse":  # centring would fill in the zeros
            squares = self._take(rows).astype(np.float64).power(2).mean(axis=0)
            spreads = np.where(squares > 0, np.sqrt(squares), 1.0)
        elif standardize:
            means, spreads = mean_and_spread(self._take(rows))
        if not np.isfinite(spreads).all():
            raise InputError(f"{self.place}: some values are too large to standardise. Rescale them.")
        return Recipe(
            self.kind,
            self.X.shape[1],
            centre=tuple((means / divisor).tolist()) if centre else (),
            scale=tuple((spreads / divisor).tolist()),
            divisor=divisor,
            image_shape=self.image_shape,
            first_index=self.first_index,
        )

    def encode(self, recipe: Recipe, rows: Array, dtype: str, notes: list[str]) -> Rows:
        if recipe.kind == "table":
            raise InputError(
                f"{self.place}: the training data is a table. Give a table with its column names."
            )
        if self.X.shape[1] != recipe.width:
            raise InputError(
                f"{self.place}: {self.X.shape[1]:,} features, but the training data has {recipe.width:,}. "
                "Give the same features."
            )
        X = self._take(rows)
        if not recipe.scale:
            encoded = as_rows(X, dtype, recipe.divisor)
        elif is_sparse(X) and not recipe.centre:
            encoded = as_rows(X.multiply(1 / (np.array(recipe.scale) * recipe.divisor)).tocsr(), dtype)
        else:
            standardised = np.divide(X.toarray() if is_sparse(X) else X, recipe.divisor, dtype=np.float64)
            standardised -= recipe.centre or 0
            standardised /= recipe.scale
            encoded = as_rows(standardised, dtype)
        return within_range(encoded, self.place) if dtype == "float32" else encoded

    def _take(self, rows: Array) -> Any:
        return self.X if len(rows) == len(self) else self.X[rows]


def number_examples(X: Any, y: Any, dtype: str) -> Split:
    """Features with a number each to predict, checked but neither split nor scaled."""
    matrix = number_matrix(X, "X")
    amounts = label_array(number_array(y, "y"), matrix.shape[0], "y").astype(dtype)
    if np.isnan(amounts).any():
        raise InputError(
            f"y, example {np.argmax(np.isnan(amounts)) + 1}: the target is NaN. Correct or remove it."
        )
    return Split(as_rows(matrix, dtype), amounts)
