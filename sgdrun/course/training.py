"""Checks of the training functions: each update's arithmetic, its batch, their number, and which are saved."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sgdrun.course.bugs import IN_GRADIENT, IN_RULE, Bug, Bugs, suspects
from sgdrun.course.calls import Subject, Wrong, as_numbers, close, largest_difference
from sgdrun.course.draws import Batch, check_draws
from sgdrun.course.example import EXAMPLES
from sgdrun.course.replay import Method, Replay, Trace

# The two sets share no value, so that an argument that is ignored shows.
FIRST = {
    "gamma": 0.5,
    "alpha": 0.1,
    "B": 3,
    "beta": 0.6,
    "rho1": 0.7,
    "rho2": 0.9,
    "eps": 0.01,
    "num_epochs": 3,
}
SECOND = {
    "gamma": 0.3,
    "alpha": 0.05,
    "B": 2,
    "beta": 0.4,
    "rho1": 0.5,
    "rho2": 0.8,
    "eps": 0.04,
    "num_epochs": 2,
}
FULL_BATCH_EPOCHS = 4  # times as many, since an epoch is then one update
DRAWN_FROM, DRAWS = 6, 3600

WRONG_COUNT = "the number of updates is wrong"
SKIPPED = "a batch is skipped"


def check_training(method: Method, subject: Subject) -> None:
    scale = FULL_BATCH_EPOCHS if method.batch == EXAMPLES else 1
    first, second = (
        v | {"num_epochs": scale * v["num_epochs"], "monitor_period": 1} for v in (FIRST, SECOND)
    )
    try:
        style = _check_updates(subject, Replay(method, first)).bugs
    except Wrong as wrong:
        if wrong.bugs:
            raise
        # The updates may all be right, and only not saved one by one.
        call, replay = subject.last_call, Replay(method, first, alike=True)
        if (numbers := _update_numbers(_saved(subject, replay), replay, ())) is not None:
            _check_numbers(subject, replay, numbers)
        subject.last_call = call
        raise
    _check_second_call(subject, Replay(method, second), first, style)

    _check_period(subject, Replay(method, second | {"monitor_period": 2}, alike=True), style)
    try:
        _check_period(subject, Replay(method, first | {"monitor_period": 5}, alike=True), style)
    except AssertionError:
        subject.note("it refuses a monitor_period that does not divide the updates")

    if method.at_random:
        replay = Replay(method, first | {"num_epochs": DRAWS // DRAWN_FROM}, DRAWN_FROM)
        check_draws(_check_updates(subject, replay).batches, replay.n, replay.B)


def _check_second_call(subject: Subject, replay: Replay, first: dict[str, Any], style: Bugs) -> None:
    """The first call was right, so a value of that call may be written into the code."""
    try:
        _check_updates(subject, replay)
    except Wrong as wrong:
        models = _moved(_saved(subject, replay), replay)
        for name in (name for name in subject.parameters if isinstance(first.get(name), float)):
            kept = Replay(replay.method, replay.values | {name: first[name]})
            if models and len(kept.follow(models, style).batches) == len(models):
                raise Wrong(wrong.difference, f"{name} is ignored: it is always {first[name]}") from None
        raise


def _saved(subject: Subject, replay: Replay) -> list[Any]:
    """The models that the call returns, with the first and the last only once."""
    answer = subject(replay.values, replay.n, replay.alike)
    if getattr(answer, "ndim", 3) < 3 or not isinstance(answer, Iterable):
        raise Wrong("it does not return a list of models")
    returned = list(answer)
    models = [as_numbers(model, replay.W0.shape, "a saved model") for model in returned]
    if len(models) > 2 and all(np.array_equal(model, replay.W0) for model in models):
        raise Wrong(f"all {len(models)} saved models are W0", "the weights that are saved are never updated")
    later = next((i for i in range(2, len(models)) if np.shares_memory(returned[i], returned[i - 2])), None)
    if later is None and len(models) > 2 and np.array_equal(models[0], models[-1]):
        later = len(models) - 1
    if later is not None:
        raise Wrong(
            "models that were saved at different times hold the same weights",
            "the saved models are all one array, which later updates change: save W.copy()",
        )
    for end, neighbour in ((0, 1), (-1, -2)):
        if len(models) > 1 and np.array_equal(models[end], models[neighbour]):
            del models[end]
    return models


def _moved(models: list[Any], replay: Replay) -> list[Any]:
    return models[1:] if models and close(models[0], replay.W0).all() else models


def _check_updates(subject: Subject, replay: Replay) -> Trace:
    """Of a call that saves every model."""
    models = _moved(_saved(subject, replay), replay)
    trace = replay.follow(models)
    if len(trace.batches) < len(models):
        trace = _explained(replay, models, trace)
    if not trace.batches:
        raise Wrong(f"with monitor_period = 1 it saves none of its {replay.total} updates")

    if trace.bugs == (Bug.LOOK_AHEAD,) and len(trace.batches) == len(models):
        subject.note(Bug.LOOK_AHEAD)
    elif trace.bugs:
        raise _first_difference(replay, models, trace)
    _check_batches(replay, trace.batches)

    # One model short may be a list without the final model, unless the gradient is also taken once too few.
    made = len(models)
    if made == replay.total - 1 and made not in _gradient_calls(subject, replay):
        made += 1
    if made != replay.total:
        raise Wrong(f"it makes {made} updates, not {replay.total}", WRONG_COUNT)
    return trace


def _explained(replay: Replay, models: list[Any], plain: Trace) -> Trace:
    """The trace with the fewest bugs among those that follow the models furthest."""
    best = plain
    for bugs in suspects((*IN_RULE[replay.method.rule], *IN_GRADIENT)):
        trace = replay.follow(models, bugs)
        if len(trace.batches) > len(best.batches):
            best = trace
        if len(best.batches) == len(models):
            break
    if not best.bugs:
        raise _first_difference(replay, models, plain)
    return best


def _first_difference(replay: Replay, models: list[Any], trace: Trace) -> Wrong:
    batches = [*trace.batches, trace.nearest][: len(models)]
    if not replay.method.at_random:
        batches = [replay.due(done) for done in range(len(batches))]
    style = (Bug.LOOK_AHEAD,) if Bug.LOOK_AHEAD in trace.bugs else ()
    expected = replay.models(batches, style)[1:]
    done = next(done for done, model in enumerate(expected) if not close(models[done], model).all())
    guessed = replay.method.at_random and done == len(trace.batches)
    batch = f"at best on {_examples(batches[done])}" if guessed else f"on {_examples(batches[done])}"
    return Wrong(
        f"update {done + 1}, {batch}, gives {largest_difference('W', models[done], expected[done])}",
        *(bug for bug in trace.bugs if bug not in style),
    )


def _examples(batch: Batch) -> str:
    if len(batch) > 3 and batch == tuple(range(batch[0], batch[-1] + 1)):
        return f"examples {batch[0]} to {batch[-1]}"
    return f"example{'s' if len(batch) > 1 else ''} {', '.join(map(str, batch))}"


def _check_batches(replay: Replay, batches: Sequence[Batch]) -> None:
    for done, batch in enumerate(batches):
        due = replay.due(done)
        if len(batch) != replay.B:
            raise Wrong(
                f"update {done + 1} uses {_examples(batch)}, not {replay.B}", "a batch has the wrong size"
            )
        if not replay.method.at_random and batch != due:
            raise Wrong(
                f"update {done + 1} uses {_examples(batch)}, not {_examples(due)}",
                _wrong_order(replay, batches),
            )


def _wrong_order(replay: Replay, batches: Sequence[Batch]) -> str:
    scan = [replay.due(done) for done in range(replay.per_epoch)]
    for shorter in (scan[1:], scan[:-1]):
        if all(batch == shorter[done % len(shorter)] for done, batch in enumerate(batches)):
            return SKIPPED
    if len(set(batches[: replay.per_epoch])) == 1:
        return "the scan does not move on within an epoch"
    if replay.B > 1 and list(batches[:2]) == [scan[0], tuple(range(1, replay.B + 1))]:
        return "each batch starts one example after the last, not B"
    return "the examples are not taken in stored order"


def _gradient_calls(subject: Subject, replay: Replay) -> set[int]:
    """How often the call enters each Python function with 'grad' in its name."""
    calls: Counter[str] = Counter()

    def count(frame: Any, event: str, _: Any) -> None:
        code = frame.f_code
        if event == "call" and "grad" in code.co_name and not code.co_flags & inspect.CO_GENERATOR:
            calls[code.co_name] += 1

    sys.setprofile(count)
    try:
        subject(replay.values, replay.n)
    finally:
        sys.setprofile(None)
    return set(calls.values())


def _update_numbers(models: list[Any], replay: Replay, style: Bugs) -> list[int] | None:
    """After how many updates each model was saved; None if one of them never comes up."""
    expected = np.array(replay.models([replay.due(0)] * 2 * replay.total, style))
    numbers = [
        int(np.nan_to_num(np.abs(model - expected), nan=1).max(axis=(1, 2)).argmin()) for model in models
    ]
    known = all(close(model, expected[number]).all() for model, number in zip(models, numbers, strict=True))
    return numbers if known else None


def _check_period(subject: Subject, replay: Replay, style: Bugs) -> None:
    numbers = _update_numbers(_saved(subject, replay), replay, style)
    if numbers is None:
        raise Wrong(
            f"with monitor_period = {replay.values['monitor_period']} it saves a model that no update gives"
        )
    _check_numbers(subject, replay, numbers)


def _check_numbers(subject: Subject, replay: Replay, numbers: list[int]) -> None:
    """W0 and the final model are optional, and the count may be tested just before or after an update."""
    period, total = replay.values["monitor_period"], replay.total
    between = [number for number in numbers if number not in (0, total)]
    if between == list(range(period, total, period)):
        return
    for start in (1, period - 1, period + 1) if period > 1 else ():
        if between == list(range(start, total, period)):
            return subject.note(
                "it saves one update earlier or later than after every monitor_period, where sgdrun does"
            )

    raise Wrong(
        f"with monitor_period = {period} it saves the models after updates {_listed(numbers)} of {total}, not"
        f" after {_listed(range(period, total + 1, period))}",
        _wrong_saving(replay, numbers, between),
    )


def _wrong_saving(replay: Replay, numbers: list[int], between: list[int]) -> str:
    period, total, per_epoch = replay.values["monitor_period"], replay.total, replay.per_epoch
    if numbers and numbers[-1] > total:
        return WRONG_COUNT
    if numbers and numbers == [*range(numbers[0], numbers[-1], period), total - 1]:
        return WRONG_COUNT
    places = {number % per_epoch for number in between}
    every_epoch_alike = between == [number for number in range(1, total) if number % per_epoch in places]
    if per_epoch % period and every_epoch_alike and len(places) < per_epoch:
        return "the count towards monitor_period starts again in each epoch"
    return "monitor_period is not counted in updates"


def _listed(numbers: Sequence[int]) -> str:
    words = [str(number) for number in numbers] or ["none"]
    return ", ".join(words if len(words) < 9 else [*words[:5], "...", *words[-2:]])
