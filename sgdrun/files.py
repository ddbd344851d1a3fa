"""Digests, whole-or-nothing writes and the cache folder."""

import functools
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
import xxhash

PACKAGE = Path(__file__).parent
# All that lies between a resolved config with its prepared examples, and a run's numbers.
NUMERICAL_CODE = (
    *(f"{folder}/**/*.py" for folder in ("objectives", "methods", "engines", "training")),
    "data/rows.py",
    "runner/execute.py",
    "threads.py",
)


def digest(*parts: Any) -> str:
    """A hash of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))


def file_digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            hasher.update(block)
    return hasher.hexdigest()


@functools.cache
def source_digest(*patterns: str) -> str:
    """A hash of the package's code in these files. Part of each cache key, so new code never meets old results."""
    sources = sorted((path for pattern in patterns for path in PACKAGE.glob(pattern)), key=Path.as_posix)
    return digest([source.read_text(encoding="utf-8") for source in sources])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only once it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: Any) -> Any:
    """A stored result that can be made again: None if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def cache_folder(name: str) -> Path:
    """A folder in the user's cache or, where that cannot be written, one that lasts for this process."""
    root = Path(os.environ.get("SGDRUN_CACHE_DIR") or platformdirs.user_cache_dir("sgdrun"))
    try:
        root.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds copies of the user's data
        (root / name).mkdir(exist_ok=True)
        if os.access(root / name, os.W_OK):
            return root / name
    except OSError:
        pass
    return Path(_temporary_folder(name).name)


@functools.cache
def _temporary_folder(name: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"sgdrun-{name}-")
