"""`tune` and `compare`."""

import shlex
from pathlib import Path

import click

from sgdrun.cli.common import (
    format_option,
    one_file,
    save_figures,
    say,
    say_json,
    scheduler_option,
    split_arguments,
    training_options,
)
from sgdrun.errors import InputError
from sgdrun.text import counted, metric_text, number, table_text


@click.command()
@click.argument("arguments", metavar="[CONFIG] [KEY=VALUE]...", nargs=-1)
@click.option(
    "--search",
    metavar="KEY[=LOW:HIGH]",
    multiple=True,
    help="Also search batch_size, gamma, beta or decay; or bound alpha.",
)
@click.option("--trials", type=click.IntRange(1, 10_000), default=30, show_default=True, help="The budget.")
@click.option(
    "--select-by",
    metavar="METRIC",
    default="validation_error",
    show_default=True,
    help="Or train_loss, or train_error.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write the winning config here.",
)
@training_options
def tune(
    arguments: tuple[str, ...],
    search: tuple[str, ...],
    trials: int,
    select_by: str,
    output: Path | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Search alpha, and on request more, and write the winner as a config."""
    from sgdrun.config import from_overrides, load_config
    from sgdrun.config.document import Entry
    from sgdrun.config.grid import read_criterion
    from sgdrun.files import write_file
    from sgdrun.objectives.metrics import METRICS
    from sgdrun.runner.pool import Pool
    from sgdrun.store.replicates import describe, value_text
    from sgdrun.studies.tune import run_tuning

    paths, words = split_arguments(arguments)
    config, criterion = (
        load_config(one_file(paths), from_overrides(words)),
        str(read_criterion(Entry(select_by, "--select-by"))),
    )
    tuning = run_tuning(config, search, trials, criterion, Pool(runs_dir, force, workers))
    best, path = tuning.best, tuning.dir / "best.yaml"
    write_file(path, tuning.winner)
    if output:
        if output.exists() and output.read_bytes() != tuning.winner.encode():
            raise InputError(
                f"{output}: the file exists, and is kept. The winner is in {path}; copy it from there."
            )
        write_file(output, tuning.winner)
    if as_json:
        return say_json(
            {
                "dir": tuning.dir,
                "config": output or path,
                "best": best.settings,
                criterion: best.value,
                "run": best.run,
            }
        )
    ranked = sorted(
        (trial for trial in tuning.trials if trial.value is not None), key=lambda trial: trial.value or 0
    )
    rows = [
        [
            str(trial.number),
            *(value_text(*pair) for pair in trial.settings.items()),
            metric_text(trial.value, tuning.is_share),
        ]
        for trial in ranked[:10]
    ]
    say(table_text(["trial", *best.settings, criterion], rows))
    statuses = [trial.status for trial in tuning.trials]
    say(
        f"\n{counted(trials, 'trial')}: {len(ranked)} finished, {statuses.count('stopped')} stopped early,"
        f" {statuses.count('diverged')} diverged."
    )
    say(f"Best by {METRICS[criterion].title}: {describe(best.settings, list(best.settings))}. To train it:")
    return say(f"  sgdrun train {shlex.quote(str(output or path))}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1)
@format_option
@scheduler_option
@training_options
def compare(
    file: Path,
    words: tuple[str, ...],
    formats: tuple[str, ...],
    scheduler: str | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Compare the methods in FILE, each at its own best step size, on fresh shared seeds."""
    from sgdrun.config import from_overrides
    from sgdrun.config.comparison import COMPARISON_KEYS, load_comparison

    spec = load_comparison(file, from_overrides(words, COMPARISON_KEYS))

    from sgdrun.figures.comparison import comparison_figures
    from sgdrun.objectives.metrics import METRICS
    from sgdrun.runner.pool import Pool
    from sgdrun.studies.compare import run_comparison

    result = run_comparison(spec, Pool(runs_dir, force, workers, scheduler))
    summary, first = result.summary(), result.methods[0].final
    is_share = first.is_share(result.metric)

    def interval(mean: float | None, margin: float | None, sign: str = "") -> str:
        if mean is None or margin is None:
            return "-"
        return (
            f"{100 * mean:{sign}.2f}% ± {100 * margin:.2f}"
            if is_share
            else f"{mean:{sign}.{2 if sign else 5}g} ± {margin:.2g}"
        )

    def difference(mean: float | None, margin: float | None) -> str:
        if spec.by_speed and mean is not None and margin is not None:
            return f"{mean:+,.0f} ± {margin:,.0f}"
        return interval(mean, margin, "+")

    if as_json:
        for row in summary:
            say_json(row | {"dir": result.dir})
    else:
        rows = [
            [
                row["method"],
                number(row["alpha"]),
                interval(row["mean"], row["margin"]),
                difference(row["difference"], row["difference_margin"]) if row is not summary[0] else "",
                row["verdict"],
                metric_text(row["test_error"], first.is_share("test_error")),
                f"{row['reached']}/{row['seeds']}",
                *(number(row[f"{cost}_to_target"], 3) for cost in ("epochs", "updates", "seconds")),
            ]
            for row in summary
        ]
        header = [
            "method",
            "alpha",
            result.metric,
            "difference",
            "verdict",
            "test_error",
            "reached",
            "epochs",
            "updates",
            "seconds",
        ]
        say(table_text(header, rows))
        say(
            f"\n± is a 95% confidence interval over {len(spec.seeds)} fresh seeds; differences from the first"
            " method are paired."
        )
        say(
            f"The last columns are medians, to reach a {METRICS[result.metric].title} of"
            f" {metric_text(result.target, is_share)}."
        )
        say(str(result.dir / "summary.csv"))
    save_figures(comparison_figures(result), result.dir, formats, quiet=as_json)
