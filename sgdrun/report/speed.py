"""The report's sections on running time."""

from sgdrun.figures.timing import ENGINE_TITLES
from sgdrun.report.accuracy import title_of
from sgdrun.report.markup import figure, heading, paragraph, table
from sgdrun.report.verdicts import speed, time_verdict
from sgdrun.studies.bench import ACCESSES, ENGINES, REPEATS, Timing, Timings
from sgdrun.text import number


def runs_on(timings: Timings, engine: str) -> list[Timing]:
    """Algorithms 1 to 4."""
    return [timing for timing in timings.runs if timing.engine == engine]


def runtimes(timings: Timings) -> list[str]:
    rows = [
        [
            title_of(str(index)),
            *(f"{number(t.mean, 3)} ± {t.spread:.2g}" for t in pair),
            number(pair[0].mean / pair[1].mean, 3),
        ]
        for index, pair in enumerate(zip(*(runs_on(timings, engine) for engine in ENGINES), strict=True), 1)
    ]
    comparisons = []
    for engine in ENGINES:
        one, two, three, four = runs_on(timings, engine)
        comparisons.append(
            f"On the {ENGINE_TITLES[engine]}, Algorithm 4 is {speed(four, one)} Algorithm 1 and"
            f" {speed(four, three)} Algorithm 3; Algorithm 2 is {speed(two, one)} Algorithm 1."
        )
    return [
        heading("Running times"),
        paragraph(
            f"Each standard run was timed {REPEATS} times, one at a time and after a warm-up. The clock"
            " covers drawing the indices, the updates and copying the checkpoints, but neither loading nor"
            " evaluation. The NumPy engine makes library calls for every update, as a hand-written solution"
            " does. The compiled engine makes the same updates in one machine-code loop."
        ),
        table(
            "Seconds for all epochs: mean and standard deviation.",
            ["Method", "NumPy engine", "Compiled engine", "Ratio"],
            rows,
        ),
        figure("The running times. The two axes differ in scale.", "runtimes"),
        paragraph(*comparisons),
    ]


def _change(first: Timing, second: Timing) -> str:
    """What it costs to go from the first way of reaching examples to the second."""
    if time_verdict(first, second) == "unclear":
        return "changes nothing beyond the spread of the timings"
    extra = second.per_example - first.per_example
    return (
        f"{'adds' if extra > 0 else 'saves'} {number(abs(extra), 2)} µs"
        f" ({abs(extra) / first.per_example:.0%})"
    )


def _engine_account(timings: Timings, engine: str) -> str:
    one, *_, four = runs_on(timings, engine)
    per_update, per_example = timings.cost_model(engine)
    shares = [
        per_update / size / (per_update / size + per_example) for size in (one.batch_size, four.batch_size)
    ]
    stored, indexed, random, drawing = timings.access(engine, four.batch_size).values()
    return paragraph(
        f"On the {ENGINE_TITLES[engine]} the fit gives {number(per_update, 2)} µs for an update and "
        f"{number(per_example, 2)} µs for an example.",
        f"The fixed cost is thus {shares[0]:.0%} of the time at B = {one.batch_size} and {shares[1]:.0%} at B"
        f" = {four.batch_size}.",
        f"At B = {four.batch_size}, an example in stored order takes {number(stored.per_example, 2)} µs.",
        f"Reaching the same examples through a list of indices {_change(stored, indexed)}.",
        f"Making those indices random, which loses locality in memory, {_change(indexed, random)}.",
        f"Drawing them takes {number(drawing.per_example, 2)} µs more.",
    )


def _conclusion(timings: Timings) -> str:
    (one, two, three, four), compiled = runs_on(timings, "numpy"), runs_on(timings, "compiled")
    gaps = one.mean / four.mean, compiled[0].mean / compiled[3].mean
    batching, ordering = two.mean / four.mean, three.mean / four.mean
    per_update = [timings.cost_model(engine)[0] for engine in ENGINES]
    return paragraph(
        f"On the NumPy engine, Algorithm 1 takes {number(gaps[0], 3)} times as long as Algorithm 4.",
        f"Batching alone (Algorithm 2 against 4) accounts for a factor of {number(batching, 3)}, and order"
        f" alone (3 against 4) for {number(ordering, 3)}, so {'batching' if batching > ordering else 'order'}"
        " matters more.",
        f"On the compiled engine the gap {'narrows' if gaps[1] < gaps[0] else 'widens'} to"
        f" {number(gaps[1], 3)}.",
        (
            "The arithmetic per example is the same in all four algorithms. What a minibatch saves is the"
            f" fixed cost of an update, and compiling takes that from {number(per_update[0], 2)} µs to"
            f" {number(per_update[1], 2)} µs: there is no interpreter, no temporary array, and no pass over"
            " all the weights to apply the penalty."
            if gaps[1] < gaps[0] and per_update[1] < per_update[0]
            else ""
        ),
    )


def explanation(timings: Timings) -> list[str]:
    one, *_, four = runs_on(timings, "numpy")
    is_faster = time_verdict(four, one) == "lower"
    cases = dict.fromkeys((timing.engine, timing.batch_size) for timing in timings.accesses)
    rows = [
        [ENGINE_TITLES[e], str(B), *(f"{t.per_example:.3f}" for t in timings.access(e, B).values())]
        for e, B in cases
    ]
    return [
        heading("Why sequential minibatch SGD is faster" if is_faster else "Where the time goes"),
        paragraph(
            "Two experiments separate the causes. The first times one epoch in stored order at each batch"
            " size. If an update has a fixed cost and each example adds its own, the time per example is the"
            " first over B plus the second. The second experiment holds all else equal and changes only how"
            " examples are reached: as a slice of consecutive rows, through indices in stored order (which"
            " makes NumPy copy the rows), or through random indices drawn beforehand. The drawing is timed"
            " apart."
        ),
        figure(
            "Time per example against batch size, with the fitted costs in microseconds.",
            "cost_per_example",
            width=84,
        ),
        table(
            f"Microseconds per example (median of {REPEATS} epochs).",
            ["Engine", "B", *map(str.capitalize, ACCESSES)],
            rows,
        ),
        *(_engine_account(timings, engine) for engine in ENGINES),
        _conclusion(timings),
    ]
