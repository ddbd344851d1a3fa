"""The process that checks one file: `python -m sgdrun.course.examine FILE FOLDER SECONDS`.

It writes what it has found after each function, so that a crash or an endless loop loses only the rest.
"""

import faulthandler
import functools
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from sgdrun.course.calls import Subject, Wrong
from sgdrun.course.example import EXAMPLES
from sgdrun.course.formulas import check_error, check_gradient, check_loss
from sgdrun.course.loading import Solution
from sgdrun.course.regression import check_regression
from sgdrun.course.replay import Method
from sgdrun.course.training import check_training
from sgdrun.course.verdict import PROGRESS, STACK, Progress, Verdict

Check = tuple[str, Callable[[Subject], None]]  # a function's parameters, and its check


def _trainer(own: str, rule: str, batch: int | None = None, at_random: bool = False) -> Check:
    parameters = f"Xs Ys gamma W0 alpha {own} num_epochs monitor_period"
    return parameters, functools.partial(check_training, Method(rule, batch, at_random))


CHECKS: dict[str, Check] = {
    "multinomial_logreg_grad_i": ("Xs Ys ii gamma W", check_gradient),
    "multinomial_logreg_error": ("Xs Ys W", check_error),
    "multinomial_logreg_loss": ("Xs Ys gamma W", check_loss),
    "stochastic_gradient_descent": _trainer("", "sgd", batch=1, at_random=True),
    "sgd_sequential_scan": _trainer("", "sgd", batch=1),
    "sgd_minibatch": _trainer("B", "sgd", at_random=True),
    "sgd_minibatch_sequential_scan": _trainer("B", "sgd"),
    "gradient_descent": _trainer("", "sgd", batch=EXAMPLES),
    "gd_nesterov": _trainer("beta", "nesterov", batch=EXAMPLES),
    "sgd_mss_with_momentum": _trainer("beta B", "momentum"),
    "adam": _trainer("rho1 rho2 B eps", "adam"),
    "minibatch_sgd": ("X y lr batch_size epochs seed", check_regression),
}


def _described(error: BaseException, solution: Solution, folder: Path) -> str:
    """The error with its last line in the student's code, and the failure at the top level behind it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == folder]
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
    text = f"{place}{type(error).__name__}: {str(error)[:300]}".removesuffix(": ")
    if isinstance(error, NameError) and (cause := solution.failures.pop(error.name or "", None)):
        text += f", because of {_described(cause, solution, folder)}"
        solution.failures[str(error.name)] = cause
    return text


def judge(name: str, solution: Solution, folder: Path) -> Verdict:
    if not hasattr(solution.module, name):
        return Verdict(name, "error", _described(solution.failures[name], solution, folder))
    parameters, check = CHECKS[name]
    subject = Subject(name, parameters.split(), getattr(solution.module, name))
    try:
        inspect.signature(subject.function).bind(*subject.parameters)
    except (TypeError, ValueError):
        return Verdict(name, "error", f"it cannot be called as {name}({', '.join(subject.parameters)})")
    try:
        with np.errstate(all="ignore"):
            check(subject)
    except Wrong as wrong:
        return Verdict(name, "wrong", wrong.difference, list(map(str, wrong.bugs)), subject.last_call)
    except (Exception, SystemExit) as error:
        fixed = re.search(r"\b(784|60000)\b", str(error))
        bugs = ["a size of MNIST is written into the code; take it from the arguments"] if fixed else []
        return Verdict(name, "error", _described(error, solution, folder), bugs, subject.last_call)
    return Verdict(name, "right", notes=list(map(str, subject.notes)))


def examine(path: Path, folder: Path) -> None:
    progress = Progress()

    def save() -> None:
        draft = folder / "draft"
        draft.write_bytes(msgspec.json.encode(progress))
        draft.replace(folder / PROGRESS)

    try:
        solution = Solution(path, CHECKS)
    except SyntaxError as error:
        progress.problem = f"line {error.lineno or 1}: {type(error).__name__}: {error.msg}"
    except (OSError, ValueError, RecursionError) as error:
        progress.problem = f"it cannot be read as Python: {error}"
    else:
        names = [
            name
            for name in CHECKS
            if callable(getattr(solution.module, name, None)) or name in solution.failures
        ]
        if not names:
            progress.problem = (
                "it defines none of the assignment's functions. docs/course.md lists their names"
            )
        progress.functions = [Verdict(name, "not checked") for name in names]
        for index, name in enumerate(names):
            save()
            progress.functions[index] = judge(name, solution, path.parent)
    progress.finished = True
    save()


def main(file: str, folder: str, seconds: str) -> None:
    with Path(folder, STACK).open("w") as stack:
        faulthandler.enable(stack)
        # It ends itself, so that an endless loop cannot outlive a grader that was killed.
        faulthandler.dump_traceback_later(float(seconds), exit=True, file=stack)
        scratch = Path(folder, "scratch")  # for whatever the student's code writes
        scratch.mkdir()
        os.chdir(scratch)
        sys.argv = [file]
        examine(Path(file), Path(folder))
        os._exit(0)  # without waiting for threads that the student's code started


if __name__ == "__main__":
    main(*sys.argv[1:])
