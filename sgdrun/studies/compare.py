"""A fair comparison: each method at its own best setting, then all of them on the same fresh seeds."""

import logging
import math
import statistics

from sgdrun.config.comparison import ComparisonSpec
from sgdrun.data.load import Arrays
from sgdrun.errors import InputError, StudyFailed
from sgdrun.files import digest
from sgdrun.progress import progress_bar
from sgdrun.runner.job import Job
from sgdrun.runner.pool import Pool
from sgdrun.store.comparable import ROW_KEYS, Subject, causes
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates, describe, differing_keys
from sgdrun.studies.comparison import Comparison, Method, Yardstick
from sgdrun.studies.optimum import optimum_of
from sgdrun.studies.search import Merit, Runner, Search, carry_out, carry_out_and_confirm, final_merit
from sgdrun.studies.stored_comparison import COMPARISONS, store_comparison
from sgdrun.studies.sweep import choose_criterion
from sgdrun.training.stopping import NO_MINIMUM

TRIALS_PER_KEY = 12  # about so many, for the progress bar
SMALLEST_GAP = {"float32": 1e-7, "float64": 1e-15}  # that a loss resolves, as a share of it

log = logging.getLogger(__name__)


def _check_comparable(name: str, jobs: list[Job], metric: str) -> None:
    subjects = [
        Subject(job.config.settings(), job.dataset.fingerprint, job.problem.loss.classifies) for job in jobs
    ]
    keys = causes(subjects, metric)
    if not keys:
        return
    if of_rows := [key for key in keys if key in (*ROW_KEYS, "task")]:
        others = ", ".join(key for key in keys if key not in of_rows)
        also = f" Their objectives differ too, in {others}." if others else ""
        raise InputError(
            f"{name}: the methods differ in {', '.join(of_rows)}, so they are scored on different rows or"
            f" targets, and no metric compares them.{also} Give all the same, or split the file."
        )
    raise InputError(
        f"{name}: the methods differ in {', '.join(keys)}, so they minimise different objectives, whose losses"
        " cannot be compared. Set validation_fraction and leave out 'metric:', or set 'metric: train_error'."
    )


def _labels(spec: ComparisonSpec, jobs: list[Job]) -> list[str]:
    """A method's name or else what it has of its own. No two are alike."""
    stated = []
    for method in spec.methods:
        searched = {each.key for each in method.searched}
        stated.append({key: value for key, value in method.config.settings().items() if key not in searched})
    unnamed = [settings for settings in stated if "name" not in settings]
    keys = differing_keys(unnamed if len(unnamed) > 1 else stated)
    labels = []
    for number, (method, job) in enumerate(zip(spec.methods, jobs, strict=True), 1):
        own = [key for key in keys if key not in {each.key for each in method.searched}]
        labels.append(method.config.name or describe(job.config.settings(), own) or f"method {number}")
    return [f"{label} ({n})" if labels.count(label) > 1 else label for n, label in enumerate(labels, 1)]


def _yardstick(metric: str, jobs: list[Job], runner: Runner, arrays: Arrays | None) -> Yardstick:
    if metric != "gap":
        return Yardstick(metric)
    finest = max(jobs, key=lambda job: job.config.dtype == "float64")
    (probe,) = runner.run([finest.config], [finest.config.seed])
    optimum = optimum_of(probe.runs[0], arrays)
    if optimum.loss is None:
        raise InputError(f"'metric: gap' needs f*, but {NO_MINIMUM}")
    resolved = SMALLEST_GAP[finest.config.dtype] * (abs(optimum.loss) or probe.runs[0].curve["train_loss"][0])
    return Yardstick(metric, optimum.loss, float(max(optimum.accuracy or 0, resolved, 1e-300)))


def _merit(spec: ComparisonSpec, yardstick: Yardstick) -> Merit:
    by_final = final_merit(yardstick.column)

    def by_speed(setting: Replicates) -> tuple[float, ...]:
        costs = [yardstick.cost(run, spec.reach or 0, "updates") for run in setting.runs]
        reached = [cost for cost in costs if cost < math.inf]
        return 1 - len(reached) / len(costs), statistics.mean(reached or [0]), *by_final(setting)

    return by_speed if spec.by_speed else by_final


def _search(searches: dict[str, Search], runner: Runner, seeds: list[int]) -> None:
    active = {label: search for label, search in searches.items() if search.axes}
    expected = sum(TRIALS_PER_KEY * len(search.axes) ** 2 * len(seeds) for search in active.values())
    with progress_bar("searching", expected):
        carry_out(list(active.values()), runner, seeds)
    for label, search in active.items():
        if not search.tried[search.best].finished:
            raise StudyFailed(
                f"{label} diverged at every setting tried. Check the method, or widen its bounds."
            )
        for key in search.at_edge():
            log.warning("%s: the best %s lies at the edge of the search.", label, key)


def _winners(searches: list[Search], runner: Runner, spec: ComparisonSpec) -> list[Replicates]:
    """On the fresh seeds. Where one diverges, its search may have overlooked the same between its checkpoints."""

    def run() -> list[Replicates]:
        return runner.run([search.config_at(search.best) for search in searches], spec.seeds, "comparing")

    winners = run()
    doubtful = [
        search for search, winner in zip(searches, winners, strict=True) if winner.diverged and search.axes
    ]
    if not doubtful:
        return winners
    carry_out_and_confirm(doubtful, runner, spec.search_seeds)
    return run()


def run_comparison(spec: ComparisonSpec, pool: Pool, arrays: Arrays | None = None) -> Comparison:
    runner = Runner(pool, arrays)
    configs = [
        runner.startable(method.config.replace(name=spec.name), method.searched) for method in spec.methods
    ]
    jobs = [runner.make(config) for config in configs]
    metric = choose_criterion(spec.metric, jobs, otherwise="train_loss")
    _check_comparable(spec.name, jobs, metric)
    axes = [
        runner.axes(m.searched, job, metric, spec.factor) for m, job in zip(spec.methods, jobs, strict=True)
    ]
    yardstick = _yardstick(metric, jobs, runner, arrays)
    searches = {
        label: Search(config, own, spec.factor, _merit(spec, yardstick), reads_curves=spec.by_speed)
        for label, config, own in zip(_labels(spec, jobs), configs, axes, strict=True)
    }
    _search(searches, runner, spec.search_seeds)

    methods = []
    for (label, search), final in zip(
        searches.items(), _winners([*searches.values()], runner, spec), strict=True
    ):
        tried = [search.tried[values] for values in sorted(search.tried)]
        methods.append(Method(label, [axis.key for axis in search.axes], tried, final))
    finals = [value for method in methods for value in yardstick.finals(method.final)]
    if not finals:
        raise StudyFailed(
            "every method diverged on the fresh seeds. Lower a fixed alpha, or raise search_seeds."
        )

    target = max(finals) if spec.reach is None else spec.reach
    runs = [[run.record.id for setting in (m.final, *m.tried) for run in setting.runs] for m in methods]
    id = digest(runs, list(searches), metric, target, spec.by_speed)[:8]
    folder = pool.runs_dir / COMPARISONS / folder_name(spec.name, id)
    comparison = Comparison(folder, methods, yardstick, target, spec.by_speed, spec.x, spec.look)
    store_comparison(comparison, spec.asked)
    return comparison
