"""Making one run among many, where a failure must not stop the others."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sgdrun.errors import InputError
from sgdrun.runner.job import Job
from sgdrun.store.run import Run

Task = tuple[Job, Path]
Result = tuple[str, Run | str]  # a job's id, and its run or why there is none


def failure_text(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}. Free some space, or check the folder's permissions."
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def attempt(id: str, make: Callable[..., Run], *arguments: Any) -> Result:
    try:
        return id, make(*arguments)
    except Exception as error:
        return id, failure_text(error)
