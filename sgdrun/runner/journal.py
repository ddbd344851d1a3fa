"""The files that grow while a run trains, and the saved state from which a killed run goes on."""

import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from sgdrun.data.rows import Array
from sgdrun.files import replacing
from sgdrun.store.record import Stored, hardware

STATE = "resume.npz"


def npy_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """Its length does not depend on the first axis: NumPy leaves room for that to grow."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


class Journal:
    def __init__(self, folder: Path, headers: Mapping[str, bytes]) -> None:
        self.folder, self.headers = folder, headers
        self.hashers = {name: xxhash.xxh3_128() for name in headers}

    def begin(self) -> dict[str, Array] | None:
        """Cut the files back to the last saved state and return it; without a sound one, start afresh."""
        with suppress(Exception), (self.folder / STATE).open("rb") as file:
            state = dict(np.load(file, allow_pickle=False))
            stored = msgspec.json.decode(state.pop("files").item(), type=dict[str, Stored])
            is_from_here = state.pop("cpu") == hardware()["cpu"]  # another may lay the weights out otherwise
            if is_from_here and all(self._cut_back(name, stored[name]) for name in self.headers):
                return state
        for path in self.folder.iterdir():
            path.unlink()
        for name, header in self.headers.items():
            self.hashers[name].reset()
            self.append(name, header)
        return None

    def _cut_back(self, name: str, stored: Stored) -> bool:
        with (self.folder / name).open("r+b") as file:
            file.truncate(stored.size)
            while block := file.read(1 << 18):
                self.hashers[name].update(block)
        return self.hashers[name].hexdigest() == stored.digest

    def append(self, name: str, content: Any) -> None:
        if name in self.headers:
            with (self.folder / name).open("ab") as file:
                file.write(content)
            self.hashers[name].update(content)

    def stored(self) -> dict[str, Stored]:
        return {
            name: Stored((self.folder / name).stat().st_size, hasher.hexdigest())
            for name, hasher in self.hashers.items()
        }

    def save(self, state: Mapping[str, Any]) -> None:
        with replacing(self.folder / STATE) as draft, draft.open("wb") as file:
            np.savez(file, cpu=hardware()["cpu"], files=msgspec.json.encode(self.stored()), **state)
