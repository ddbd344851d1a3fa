"""NumPy archives: Keras's x_train, y_train, x_test and y_test, or X and y. Pickles are never loaded."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from sgdrun.data.matrix import Matrix
from sgdrun.errors import InputError


def read_npz(path: Path) -> list[Matrix]:
    try:
        with path.open("rb") as file:
            archive = np.load(file, allow_pickle=False)
            if isinstance(archive, np.ndarray):
                return [Matrix(archive, None, str(path))]
            names = {name.lower(): name for name in archive.files}
            splits = ["_train", "_test"] if "x_train" in names else ["", "_test"]
            pairs = [
                (names[f"x{split}"], archive[names[f"x{split}"]], archive.get(names.get(f"y{split}", "")))
                for split in splits
                if f"x{split}" in names
            ]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds pickled objects, which could run code" if "pickle" in str(error) else error
        raise InputError(f"{path}: cannot be read ({cause}). Save plain arrays with numpy.savez.") from None
    if not pairs:
        raise InputError(
            f"{path}: expected the arrays X and y, or x_train and y_train, but it holds "
            f"{', '.join(archive.files[:8])}. Save them under those names; unpack a zipped table."
        )
    return [Matrix(X, y, f"{path}, array {name}") for name, X, y in pairs]
