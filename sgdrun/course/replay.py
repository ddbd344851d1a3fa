"""Following a student's saved models update by update, to find the batch behind each."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgdrun.course.bugs import Bugs, Rule, counts_of, gradients
from sgdrun.course.calls import close
from sgdrun.course.draws import Batch
from sgdrun.course.example import EXAMPLES, tiny_classes


@dataclass(frozen=True)
class Method:
    rule: str  # a key of IN_RULE
    batch: int | None = None  # its batch size, unless that is an argument
    at_random: bool = False


@dataclass
class Trace:
    """How far the models could be followed."""

    bugs: Bugs
    batches: list[Batch] = field(default_factory=list)
    nearest: Any = None  # to the first model that could not


class Replay:
    """One call of a training function."""

    def __init__(
        self, method: Method, values: dict[str, Any], n: int = EXAMPLES, alike: bool = False
    ) -> None:
        self.method, self.values, self.n, self.alike = method, values, n, alike
        self.Xs, self.Ys, self.W0 = tiny_classes(n, alike)
        self.B: int = method.batch or values["B"]
        self.per_epoch = n // self.B
        self.total: int = self.per_epoch * values["num_epochs"]

        # Every batch that might be meant, and those that a slip in a slice or a size would give.
        examples = range(n)
        sizes = range(1, max(self.B, 2) + 1) if self.per_epoch > 1 else ()
        drawn = (b for size in sizes for b in itertools.combinations_with_replacement(examples, size))
        sliced = (tuple(examples[first:last]) for first in examples for last in range(first + 1, n + 1))
        self.batches = sorted({*drawn, *sliced}, key=lambda batch: (len(batch) != self.B, len(batch), batch))
        self.counts = counts_of(self.batches, n)

    def due(self, done: int) -> Batch:
        """The batch of stored order that follows so many updates."""
        first = done % self.per_epoch * self.B
        return tuple(range(first, first + self.B))

    def models(self, batches: Sequence[Batch], bugs: Bugs = ()) -> list[Any]:
        """W0, and the model after each of these batches."""
        rule, models = self._rule(bugs), [self.W0]
        for batch in batches:
            models.append(self._offers(rule, counts_of([batch], self.n))[0])
            rule.accept(0)
        return models

    def follow(self, models: Sequence[Any], bugs: Bugs = ()) -> Trace:
        """`models` are those after each update."""
        rule, trace = self._rule(bugs), Trace(bugs)
        for model in models:
            offers = self._offers(rule, self.counts)
            fitting = close(model, offers).all(axis=(1, 2))
            if not fitting.any():
                trace.nearest = self.batches[
                    np.nan_to_num(np.square(model - offers)).sum(axis=(1, 2)).argmin()
                ]
                break
            rule.accept(int(fitting.argmax()))
            trace.batches.append(self.batches[fitting.argmax()])
        return trace

    def _rule(self, bugs: Bugs) -> Rule:
        return Rule(self.method.rule, self.values, self.W0, self.per_epoch, bugs)

    def _offers(self, rule: Rule, counts: Any) -> Any:
        return rule.update(gradients(self.Xs, self.Ys, counts, self.values["gamma"], rule.W, rule.bugs))
