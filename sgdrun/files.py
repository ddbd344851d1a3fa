"""Digests, whole-or-nothing writes and the cache folder."""

import functools
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
import xxhash

PACKAGE = Path(__file__).parent
PRIVATE = 0o700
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
    """Yield a temporary path that takes the place and the permissions of `path` once it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if path.is_file():  # the new content is never open to more people than the old
            draft.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR)
        yield draft
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(path, draft)
        with suppress(OSError, AttributeError):  # not one of our groups, or Windows
            os.chown(draft, -1, path.stat().st_gid)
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
    """A private folder in the user's cache or, where there can be none, one that lasts for this process.

    The cache's root may be a folder with other files, or one that several users share. So all that sgdrun
    keeps there lies in one folder of its own for each user.
    """
    root = Path(os.environ.get("SGDRUN_CACHE_DIR") or platformdirs.user_cache_dir("sgdrun"))
    user = os.getuid() if hasattr(os, "getuid") else 0  # Windows has no such number, and reports 0
    own = root.absolute() / f"sgdrun-cache-{user}"
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True, mode=PRIVATE)
        found = own.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == user:
            if stat.S_IMODE(found.st_mode) & ~PRIVATE:
                own.chmod(PRIVATE)
            (own / name).mkdir(exist_ok=True, mode=PRIVATE)
            if os.access(own / name, os.W_OK):
                return own / name
    return Path(_temporary_folder(name).name)


@functools.cache
def _temporary_folder(name: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"sgdrun-{name}-")
