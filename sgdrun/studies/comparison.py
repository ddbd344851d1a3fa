"""A finished comparison: its numbers, its verdicts and its table."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.config.look import Look
from sgdrun.data.rows import Array
from sgdrun.digits import with_margins
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates, describe, value_text
from sgdrun.store.run import Run
from sgdrun.studies.folder import known
from sgdrun.studies.table import Table
from sgdrun.studies.verdict import Interval, is_clearly_worse, paired_difference
from sgdrun.text import metric_text, number

ROUNDING = {"float32": 1e-6, "float64": 1e-12}  # a relative difference that arithmetic alone can make
COSTS = {"epochs": "epoch", "updates": "updates", "passes": "passes", "seconds": "seconds"}
UNEQUAL = 1.05  # budgets count as equal up to this ratio: a run may end within an epoch


class Yardstick(msgspec.Struct, frozen=True):
    """A metric; or the gap, which is the training loss less its minimum."""

    metric: str
    optimum: float | None = None
    floor: float = 0.0  # the smallest gap that can be told from none

    @property
    def column(self) -> str:
        return self.metric if self.optimum is None else "train_loss"

    @property
    def title(self) -> str:
        return METRICS[self.metric].title if self.optimum is None else "gap f − f*"

    def curve(self, run: Run) -> Array:
        values = run.curve[self.column]
        return values if self.optimum is None else np.maximum(values - self.optimum, self.floor)

    def final(self, run: Run) -> float:
        return float(self.curve(run)[-1]) if run.has_model else math.inf

    def finals(self, setting: Replicates) -> list[float]:
        """Of the runs that did not diverge."""
        return [self.final(run) for run in setting.finished]

    def cost(self, run: Run, target: float, column: str) -> float:
        """`column` at the first checkpoint at or below the target; infinite if there is none."""
        reached = np.flatnonzero(self.curve(run) <= target)
        if not run.has_model or not len(reached):
            return math.inf
        return float(run.curve[column][reached[0]])


@dataclass(frozen=True)
class Method:
    label: str
    searched: list[str]  # the keys
    tried: list[Replicates]
    final: Replicates  # the winner, on the fresh seeds

    @property
    def alpha(self) -> float | None:
        return self.final.config.get("alpha")

    @property
    def winner(self) -> Replicates:
        """Under its name, with what was searched."""
        chosen = describe(self.final.config, self.searched)
        return Replicates(self.final.runs, f"{self.label}, {chosen}" if chosen else self.label)

    @property
    def is_deterministic(self) -> bool:
        return (
            len({run.curve["train_loss"].tobytes() for run in self.final.runs}) == 1
            and not self.final.diverged
        )

    def budget(self, column: str) -> float:
        """What its longest run used."""
        if not self.final.finished:
            return math.nan
        return max(float(run.curve[column][-1]) for run in self.final.finished)


def _gap_text(mean: float, margin: float) -> str:
    if math.isnan(margin):
        return "-" if math.isnan(mean) else f"{mean:.2e}"
    return f"{mean:.2e} ± {margin:.1e}" if margin else f"{mean:.2e} ± 0"


def _ratio_text(ratio: float, low: float, high: float) -> str:
    """With the digits that tell its ends from each other, and from 1."""
    values = {ratio, low, high, 1.0}
    digits = next((d for d in range(2, 12) if len({f"{value:.{d}g}" for value in values}) == len(values)), 2)

    def text(value: float) -> str:
        return number(value, digits) if value < 1e4 else f"{value:.{digits}g}"

    return f"{text(ratio)} ({text(low)} to {text(high)})"


def _budget_text(budget: float, unit: str) -> str:
    singular = {"epochs": "epoch", "passes": "pass"}[unit]
    return f"{number(budget, 3)} {singular if budget == 1 else unit}"


def _are_unequal(budgets: list[float]) -> bool:
    budgets = [budget for budget in budgets if math.isfinite(budget)]
    return bool(budgets) and max(budgets) > UNEQUAL * min(budgets)


@dataclass(frozen=True)
class Comparison:
    dir: Path
    methods: list[Method]
    yardstick: Yardstick
    target: float
    by_speed: bool  # whether methods are judged by their updates to the target, not by their final metric
    x: str
    look: Look

    @property
    def settings(self) -> list[Replicates]:
        return [method.winner for method in self.methods]

    @property
    def by_ratio(self) -> bool:
        """Gaps differ by factors, so they are judged by their logarithms."""
        return self.yardstick.optimum is not None and not self.by_speed

    @property
    def is_share(self) -> bool:
        return self.methods[0].final.is_share(self.yardstick.metric)

    def costs(self, method: Method, column: str) -> list[float]:
        return [self.yardstick.cost(run, self.target, column) for run in method.final.runs]

    def _outcomes(self, method: Method) -> list[float]:
        """For each seed; infinite where it diverged or missed the target."""
        if self.by_speed:
            return self.costs(method, "updates")
        return [self.yardstick.final(run) for run in method.final.runs]

    def _judged(self, method: Method) -> list[float]:
        outcomes = self._outcomes(method)
        return [math.log(outcome) for outcome in outcomes] if self.by_ratio else outcomes

    def difference(self, method: Method) -> Interval:
        """From the first method, paired by seed."""
        return paired_difference(self._outcomes(method), self._outcomes(self.methods[0]))

    def ratio(self, method: Method) -> tuple[float, float, float]:
        """Of gaps, to the first method's: the geometric mean over seeds, and the ends of its interval."""
        mean, margin = paired_difference(self._judged(method), self._judged(self.methods[0]))
        ratio, low, high = np.exp(np.clip([mean, mean - margin, mean + margin], -700, 700)).tolist()
        return ratio, low, high

    def _resolution(self, worse: Method, better: Method) -> float:
        """The difference that rounding can make or, in updates, checkpoints at other places."""
        if not worse.final.finished or not better.final.finished:
            return 0.0
        if self.by_speed:
            own, other = (np.diff(each.final.finished[0].curve["updates"]) for each in (worse, better))
            shared = min(len(own), len(other)) - 1
            return 0.0 if np.array_equal(own[:shared], other[:shared]) else float(own.max(initial=0))
        share = max(ROUNDING[each.final.config["dtype"]] for each in (worse, better))
        rounding = share * abs(better.final.mean(self.yardstick.column))
        if self.by_ratio:
            return math.log1p(rounding / statistics.geometric_mean(self.yardstick.finals(better.final)))
        return rounding

    def _is_worse(self, method: Method, than: Method) -> bool:
        return is_clearly_worse(self._judged(method), self._judged(than), self._resolution(method, than))

    def verdict(self, method: Method) -> str:
        first, seeds = self.methods[0], len(method.final.runs)
        failures = self._outcomes(method).count(math.inf)
        by_updates = self.by_speed and not failures and math.inf not in self._outcomes(first)
        if self._is_worse(first, than=method):
            return "fewer updates" if by_updates else "better"
        if self._is_worse(method, than=first):
            return "more updates" if by_updates else "worse"
        if method.final.diverged:
            return f"{method.final.diverged} of {seeds} diverged"
        if failures:
            return f"{failures} of {seeds} missed the target"
        return "baseline" if method is first else "no clear difference"

    @property
    def keys(self) -> list[str]:
        """Alpha, and whatever else was searched."""
        return list(dict.fromkeys(["alpha", *(key for method in self.methods for key in method.searched)]))

    def _row(self, method: Method) -> dict[str, Any]:
        final = method.final
        row: dict[str, Any] = {"method": method.label} | {key: final.config.get(key) for key in self.keys}
        row["metric"] = self.yardstick.metric
        row["mean"], row["margin"] = Interval.of(self.yardstick.finals(final))
        row["difference"], row["difference_margin"] = self.difference(method)
        if self.by_ratio:
            row["ratio"], row["ratio_low"], row["ratio_high"] = self.ratio(method)
        row |= {
            "verdict": self.verdict(method),
            "test_error": final.mean("test_error"),
            "target": self.target,
        }
        row["reached"] = sum(map(math.isfinite, self.costs(method, "epoch")))
        for name, column in COSTS.items():
            row[f"{name}_to_target"] = statistics.median(self.costs(method, column))
        row |= {"epochs": method.budget("epoch"), "passes": method.budget("passes")}
        row |= {"seeds": len(final.runs), "diverged": final.diverged}
        row["alphas_tried"] = len({setting.config.get("alpha") for setting in method.tried} - {None})
        row["settings_tried"] = len(method.tried)
        return row | {"runs": " ".join(run.record.id for run in final.runs)}

    def summary(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`."""
        return [{key: known(value) for key, value in self._row(method).items()} for method in self.methods]

    def _differences(self, rows: list[dict[str, Any]]) -> list[str]:
        """As text, for each method but the first."""
        means, margins = ([row[key] for row in rows] for key in ("difference", "difference_margin"))
        if not self.by_ratio and not self.by_speed:
            return with_margins(means, margins, self.is_share, signed=True)
        cells = []
        for row, mean, margin in zip(rows, means, margins, strict=True):
            if math.isnan(mean):
                cells.append("-")
            elif self.by_speed:
                cells.append(f"{mean:+,.0f} ± {margin:,.0f}")
            else:
                cells.append(_ratio_text(row["ratio"], row["ratio_low"], row["ratio_high"]))
        return cells

    def table(self) -> Table:
        rows, yardstick = [self._row(method) for method in self.methods], self.yardstick

        def column(key: str) -> list[Any]:
            return [row[key] for row in rows]

        columns = {"method": column("method")}
        for key in self.keys:
            if any(value is not None for value in column(key)):
                columns[key] = [value_text(key, value) for value in column(key)]
        by_passes = any(_are_unequal([row["epochs"], row["passes"]]) for row in rows)
        units = ["epochs", "passes"] if by_passes else ["epochs"]
        if any(_are_unequal(column(unit)) for unit in units):
            columns["budget"] = [", ".join(_budget_text(row[unit], unit) for unit in units) for row in rows]
        if yardstick.optimum is None:
            columns[yardstick.metric] = with_margins(column("mean"), column("margin"), self.is_share)
        else:
            pairs = zip(column("mean"), column("margin"), strict=True)
            columns["gap"] = [_gap_text(mean, margin) for mean, margin in pairs]
        columns["ratio" if self.by_ratio else "difference"] = ["", *self._differences(rows[1:])]
        columns["verdict"] = column("verdict")
        if any(method.final.remark for method in self.methods):
            columns["runs"] = [method.final.remark for method in self.methods]
        if any(map(math.isfinite, column("test_error"))):
            is_share = self.methods[0].final.is_share("test_error")
            columns["test_error"] = [metric_text(error, is_share) for error in column("test_error")]
        columns["reached"] = [f"{row['reached']}/{row['seeds']}" for row in rows]
        for name in COSTS:
            if name != "passes" or by_passes:
                columns[name] = [number(known(cost), 3) for cost in column(f"{name}_to_target")]
        return Table.of(columns, self._notes(units[-1] if _are_unequal(column("passes")) else None))

    def _notes(self, unequal: str | None) -> list[str]:
        yardstick, seeds = self.yardstick, len(self.methods[0].final.runs)
        paired = "ratios to" if self.by_ratio else "differences from"
        notes = [
            f"± is a 95% confidence interval over {seeds} fresh seeds; {paired} the first method are paired."
        ]
        fixed = [method.label for method in self.methods if method.is_deterministic]
        if len(fixed) == len(self.methods):
            notes = [
                "No seed changes these runs, so nothing has an interval: all holds for this order of rows only."
            ]
        elif fixed:
            notes.append(f"No seed changes {', '.join(fixed)}.")
        target = metric_text(self.target, self.is_share)
        notes.append(f"The last columns are medians, to reach a {yardstick.title} of {target}.")
        if yardstick.optimum is not None:
            notes.append(f"f* is {yardstick.optimum:.13g}. A gap below {yardstick.floor:.2g} counts as that.")
        if unequal:
            notes.append(f"The budgets are unequal: the methods ran for different numbers of {unequal}.")
        return notes
