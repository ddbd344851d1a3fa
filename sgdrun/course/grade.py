"""Checking files side by side, each in a process of its own."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sgdrun.course.verdict import PROGRESS, STACK, Grade, Progress, Status, Verdict
from sgdrun.files import read_json

GRACE_SECONDS = 20  # for Python to start; the process keeps its own time limit from then on
ENVIRONMENT = {
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def grade_files(paths: Sequence[Path], seconds: float, workers: int) -> Iterator[Grade]:
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(lambda path: grade_file(path, seconds), paths)


def grade_file(path: Path, seconds: float) -> Grade:
    if path.suffix == ".ipynb":
        return Grade(str(path), "error", "export the notebook first: jupyter nbconvert --to script", [])
    with tempfile.TemporaryDirectory(prefix="sgdrun-check-", ignore_cleanup_errors=True) as folder:
        # -P keeps a student's `random.py` in this folder from standing in for Python's, and -B writes no bytecode.
        command = [
            sys.executable,
            "-PB",
            "-m",
            "sgdrun.course.examine",
            str(path.absolute()),
            folder,
            str(seconds),
        ]
        Path(folder, STACK).touch()
        killed, nowhere = True, subprocess.DEVNULL
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                stdin=nowhere,
                stdout=nowhere,
                stderr=nowhere,
                env=os.environ | ENVIRONMENT,
                timeout=seconds + GRACE_SECONDS,
            )
            killed = False
        progress: Progress = read_json(Path(folder, PROGRESS), Progress) or Progress()
        stack = Path(folder, STACK).read_text(errors="replace")
    return _grade(path, progress, None if progress.finished else _ending(path, stack, killed, seconds))


def _ending(path: Path, stack: str, killed: bool, seconds: float) -> tuple[Status, str]:
    """Why the process did not finish, and where in the file it stood."""
    line = re.search(rf'{re.escape(path.name)}", line (\d+)', stack)
    place = f" at line {line[1]}" if line else ""
    if killed or stack.startswith("Timeout"):
        return (
            "timeout",
            f"it was still running{place} after {seconds:g} s. Look for an endless loop, or raise --timeout",
        )
    return "error", f"Python crashed or was ended{place}"


def _grade(path: Path, progress: Progress, ending: tuple[Status, str] | None) -> Grade:
    verdicts = progress.functions
    if ending:
        waiting = [index for index, verdict in enumerate(verdicts) if verdict.status == "not checked"]
        if not waiting:
            return Grade(str(path), *ending, verdicts)
        verdicts[waiting[0]] = Verdict(verdicts[waiting[0]].function, *ending)
    statuses = {"error"} if progress.problem else {verdict.status for verdict in verdicts}
    worst_first: tuple[Status, ...] = ("timeout", "error", "wrong", "right")
    status = next(status for status in worst_first if status in statuses)
    return Grade(str(path), status, progress.problem, verdicts)
