"""Whether batches look drawn uniformly and with replacement, whatever generator drew them."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from sgdrun.course.calls import Wrong

Batch = tuple[int, ...]

NOT_UNIFORM = "the sampling is not uniform"
UNLIKELY = 25  # by Chernoff's bound, a right solution fails one count with a probability under 2·e⁻²⁵


def _is_implausible(count: int, draws: int, probability: float) -> bool:
    share = count / draws
    pairs = ((share, probability), (1 - share, 1 - probability))
    return draws * sum(seen * math.log(seen / due) for seen, due in pairs if seen) > UNLIKELY


def check_draws(batches: Sequence[Batch], n: int, B: int) -> None:
    drawn, per_epoch = [example for batch in batches for example in batch], n // B
    epochs = [
        tuple(batches[first : first + per_epoch]) for first in range(0, len(batches) - per_epoch, per_epoch)
    ]
    if len(set(epochs)) == 1:
        in_order = drawn[:n] == list(range(n))
        raise Wrong(
            f"each of {len(epochs)} epochs uses the examples {', '.join(map(str, drawn[:n]))}",
            "the examples are taken in stored order"
            if in_order
            else "the same draws are used again and again",
        )
    for example in sorted(range(n), key=drawn.count):  # one that is left out makes all others frequent
        if _is_implausible(count := drawn.count(example), len(drawn), 1 / n):
            raise Wrong(
                f"example {example} of 0 to {n - 1} comes {count} times in {len(drawn):,} draws, not about"
                f" {len(drawn) / n:.0f}",
                NOT_UNIFORM,
            )
    if all(len(set(itertools.chain(*epoch))) == n for epoch in epochs):
        raise Wrong(
            f"each of {len(epochs)} epochs uses every example just once",
            "the examples are shuffled, not drawn with replacement",
        )
    if B > 1 and all(len(set(batch)) == B for batch in batches):
        raise Wrong(
            f"none of {len(batches):,} batches of {B} out of {n} holds an example twice",
            "a batch is drawn without replacement",
        )
    _check_groups(batches if B > 1 else list(zip(drawn[::2], drawn[1::2], strict=False)), n)


def _check_groups(groups: Sequence[Batch], n: int) -> None:
    """Each example may be as frequent as it should, and still depend on the one drawn before."""
    size = len(groups[0])
    seen = Counter(tuple(sorted(group)) for group in groups)
    ways = Counter(tuple(sorted(group)) for group in itertools.product(range(n), repeat=size))
    for group, count in ways.items():
        if _is_implausible(seen[group], len(groups), count / n**size):
            raise Wrong(
                f"the examples {', '.join(map(str, group))} come together {seen[group]} times in"
                f" {len(groups):,}, not about {len(groups) * count / n**size:.0f}",
                f"{NOT_UNIFORM}: the draws depend on each other",
            )
