"""Examples that are numbers already: arrays, images and sparse matrices."""

import functools
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np

from sgdrun.data.dataset import Kind, Reading, Recipe
from sgdrun.data.room import spans
from sgdrun.data.rows import MAX_FEATURES, Array, Rows, SparseRows, Split, as_rows
from sgdrun.data.source import Source
from sgdrun.data.targets import Labels
from sgdrun.errors import InputError

ROUNDING = 8  # units in the last place, which a few operations on equal numbers may leave between them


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
        if np.ma.is_masked(values):
            labels = np.where(values.mask, np.array(None), labels.astype(object))
        if labels.dtype.kind == "T":
            labels = labels.astype(object)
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


def weight_array(values: Any, count: int) -> Array:
    weights = number_array(values, "weight")
    if weights.shape != (count,) or weights.dtype.kind == "c":
        raise InputError(
            f"weight: there are {count:,} examples, but the weights have shape {weights.shape}. Give one"
            " number for each example."
        )
    return weights.astype(np.float64)


def varies(low: Any, high: Any, dtype: Any = np.float64) -> Any:
    """Whether numbers with these extremes differ by more than rounding. Whole numbers are exact."""
    precision = np.finfo(dtype if np.dtype(dtype).kind == "f" else np.float64)
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    size = np.maximum(np.abs(low), np.abs(high))
    are_exact = (low == np.round(low)) & (high == np.round(high)) & (size * precision.eps < 2)
    with np.errstate(over="ignore"):
        return high - low > np.where(are_exact, 0, ROUNDING * precision.eps * size)


def mean_and_spread(values: Array) -> tuple[Array, Array]:
    """Of each column. The spread of a constant column is 1, not the noise of rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        spread = values.std(axis=0, dtype=np.float64)
        has_spread = varies(values.min(axis=0), values.max(axis=0), values.dtype) & (spread > 0)
        return values.mean(axis=0, dtype=np.float64), np.where(has_spread, spread, 1.0)


def spreads_from_squares(mean_squares: Array, place: str) -> Array:
    """Of sparse features, which are not centred: that would fill in the zeros."""
    return _finite(np.where(mean_squares > 0, np.sqrt(mean_squares), 1.0), place)


def _finite(spreads: Array, place: str) -> Array:
    if not np.isfinite(spreads).all():
        raise InputError(f"{place}: some values are too large to standardise. Rescale them.")
    return spreads


def within_range(rows: Rows, place: str) -> Rows:
    values = rows.bundles["values"] if isinstance(rows, SparseRows) else rows
    if not all(np.isfinite(values[span]).all() for span in spans(len(values), (1 << 20) // values.shape[1])):
        raise InputError(f"{place}: some values are too large for {rows.dtype}. Rescale them.")
    return rows


def check_features(recipe: Recipe, width: int, place: str) -> None:
    if recipe.kind == "table":
        raise InputError(f"{place}: the training data is a table. Give a table with its column names.")
    if width != recipe.width:
        raise InputError(
            f"{place}: {width:,} features, but the training data has {recipe.width:,}. Give the same features."
        )


class Matrix(Source):
    def __init__(self, X: Any, y: Any, place: str) -> None:
        X = X if is_sparse(X) or np.ma.isMaskedArray(X) else number_array(X, place)
        self.place, self.notes = place, list[str]()
        self.kind: Kind = "sparse" if is_sparse(X) else "images" if X.ndim > 2 else "array"
        self.image_shape = tuple(X.shape[1:]) if self.kind == "images" else ()
        self.X = number_matrix(X, place)
        self.y = None if y is None else label_array(y, len(self), place)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def labels(self, as_classes: bool | None) -> Labels | None:
        return None if self.y is None else Labels.of(self.y)

    def values_per_row(self, recipe: Recipe) -> float:
        return self.X.nnz / len(self) if self.kind == "sparse" and not recipe.centre else recipe.width

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        divisor = 255.0 if self.kind == "images" and self.X.dtype == np.uint8 else 1.0
        means, spreads = np.zeros(0), np.zeros(0)
        if standardize and self.kind == "sparse":
            spreads = spreads_from_squares(
                self._take(rows).astype(np.float64).power(2).mean(axis=0), self.place
            )
        elif standardize:
            means, spreads = mean_and_spread(self._take(rows))
        return Recipe(
            self.kind,
            self.X.shape[1],
            centre=tuple((means / divisor).tolist()) if centre else (),
            scale=tuple((_finite(spreads, self.place) / divisor).tolist()),
            divisor=divisor,
            image_shape=self.image_shape,
            reading=Reading(brightest=self._brightest if self.kind == "images" else None),
        )

    @functools.cached_property
    def _brightest(self) -> float:
        return float(self.X.max())

    def _divisor(self, recipe: Recipe, remarks: Counter[str]) -> float:
        """The training data's, unless these pixels are plainly on the other scale."""
        trained = recipe.reading.brightest
        if recipe.divisor == 255 and trained != 1 and self.X.dtype.kind == "f" and 0 < self._brightest <= 1:
            remarks["the pixels run up to 1 already, so they are not divided by 255"] = 0
            return 1.0
        was_scaled = recipe.divisor == 1 and trained is not None and trained <= 1
        if was_scaled and self.X.dtype == np.uint8 and self._brightest > 1:
            remarks["the pixels are bytes, but those in training ran up to 1, so they are divided by 255"] = 0
            return 255.0
        return recipe.divisor

    def encode(self, recipe: Recipe, rows: Array, dtype: str, remarks: Counter[str]) -> Rows:
        check_features(recipe, self.X.shape[1], self.place)
        own, trained = (
            [size for size in shape if size > 1] for shape in (self.image_shape, recipe.image_shape)
        )
        if len(own) > 1 and len(trained) > 1 and own != trained:
            raise InputError(
                f"{self.place}: the images have the shape {self.image_shape}, but those in training had"
                f" {recipe.image_shape}. Put their axes in the same order, as with numpy.moveaxis."
            )
        X, divisor = self._take(rows), self._divisor(recipe, remarks)
        if not recipe.scale:
            encoded = as_rows(X, dtype, divisor)
        elif is_sparse(X) and not recipe.centre:
            encoded = as_rows(X.multiply(1 / (np.array(recipe.scale) * divisor)).tocsr(), dtype)
        else:
            standardised = np.divide(X.toarray() if is_sparse(X) else X, divisor, dtype=np.float64)
            standardised -= recipe.centre or 0
            standardised /= recipe.scale
            encoded = as_rows(standardised, dtype)
        return within_range(encoded, self.place) if dtype == "float32" else encoded

    def _take(self, rows: Array) -> Any:
        if len(rows) == len(self):
            return self.X
        return self.X[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] + 1 == len(rows) else self.X[rows]


def number_examples(X: Any, y: Any, dtype: str) -> Split:
    """Features with a number each to predict, checked but neither split nor scaled."""
    matrix = number_matrix(X, "X")
    amounts = label_array(number_array(y, "y"), matrix.shape[0], "y").astype(dtype)
    if np.isnan(amounts).any():
        raise InputError(
            f"y, example {np.argmax(np.isnan(amounts)) + 1}: the target is NaN. Correct or remove it."
        )
    return Split(as_rows(matrix, dtype), amounts)
