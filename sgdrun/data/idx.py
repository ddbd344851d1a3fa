"""Folders of IDX files, the format of MNIST."""

import math
import re
from pathlib import Path

import numpy as np

from sgdrun.data.compressed import MAX_BYTES, is_compressed, open_data
from sgdrun.data.matrix import Matrix
from sgdrun.data.rows import Array
from sgdrun.errors import InputError

MNIST_FOLDER = Path(__file__).parent / "mnist"
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
FILE_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d[-_.]ubyte(?:\.gz)?")
LARGEST_RATIO = 1032  # deflate cannot shrink anything further
BLOCK = 1 << 24


def read_idx(path: Path) -> Array:
    with open_data(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in TYPES or not 1 <= magic[3] <= 8:
            raise InputError(f"{path}, byte 0: this is not an IDX header. Check that it is the right file.")
        sizes = file.read(4 * magic[3]).ljust(4 * magic[3], b"\xff")
        shape, dtype = np.frombuffer(sizes, ">u4").tolist(), np.dtype(TYPES[magic[2]])
        claimed = math.prod(shape) * dtype.itemsize
        content = bytearray()
        if claimed <= min(MAX_BYTES, path.stat().st_size * (LARGEST_RATIO if is_compressed(path) else 1)):
            while len(content) <= claimed and (block := file.read(BLOCK)):
                content += block
    if len(content) != claimed or not claimed:
        raise InputError(
            f"{path}, byte 4: the header gives the shape {' × '.join(map(str, shape))}, which is not what the "
            "file holds. It is cut short or damaged: get a fresh copy."
        )
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """The files by ("train" or "test", "images" or "labels")."""
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if (
            path.is_file()
            and not path.name.startswith(".")
            and (match := FILE_NAME.fullmatch(path.name.lower()))
        ):
            role = (match[1].replace("t10k", "test"), match[2])
            if role in found and path.name != found[role].name + ".gz":
                raise InputError(
                    f"{folder}: both {found[role].name} and {path.name} could be meant. Keep one."
                )
            found.setdefault(role, path)
    for split in {split for split, _ in found} or {"train"}:
        for part, axes in (("images", 3), ("labels", 1)):
            if (split, part) not in found:
                raise InputError(
                    f"{folder}: there is no {split.replace('test', 't10k')}-{part}-idx{axes}-ubyte (or .gz). "
                    "Give a folder of IDX files, or a data file."
                )
    return found


def read_folder(folder: Path) -> list[Matrix]:
    """The training examples and then the test examples, as far as the folder has them."""
    files, sources = idx_files(folder), []
    for split in ("train", "test"):
        if (split, "images") in files:
            images, labels = read_idx(files[split, "images"]), read_idx(files[split, "labels"])
            images = images[..., None] if images.ndim == 2 else images
            sources.append(
                Matrix(images, labels, f"{files[split, 'images']} with {files[split, 'labels'].name}")
            )
    return sources
