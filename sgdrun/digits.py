"""A column of results as text, with as many digits as their differences need."""

import math
from collections.abc import Callable, Sequence

DIGITS = range(5, 14)  # past these lies the rounding of sums in float64
SHARE_DECIMALS = range(2, 7)


def _amount_text(value: float, digits: int) -> str:
    if 10**digits <= abs(value) + 0.5 < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def _share_text(value: float, digits: int) -> str:
    return f"{100 * value:.{digits}f}"


def _enough(text: Callable[[float, int], str], choices: range, pairs: list[tuple[float, float]]) -> int:
    """The fewest digits that show every difference between the means, and half of each margin."""
    groups = [{mean for mean, _ in pairs}]
    groups += [{mean, mean + margin / 2} for mean, margin in pairs if margin > 1e-12 * abs(mean)]

    def told_apart(digits: int) -> int:
        return sum(len({text(value, digits) for value in group}) for group in groups)

    most = told_apart(choices[-1])
    return next(digits for digits in choices if told_apart(digits) == most)


def with_margins(
    means: Sequence[float], margins: Sequence[float], is_share: bool, signed: bool = False
) -> list[str]:
    """Such as '8.27% ± 0.04' or '0.2137104 ± 1.1e-07'. NaN stands for a mean or a margin that is unknown."""
    pairs = list(zip(means, margins, strict=True))
    known = [(mean, margin) for mean, margin in pairs if math.isfinite(mean)]
    if is_share:
        text, choices = _share_text, SHARE_DECIMALS
    else:
        text, choices = _amount_text, range(2, DIGITS.stop) if signed else DIGITS
    digits = _enough(text, choices, known)
    cells = []
    for mean, margin in pairs:
        if not math.isfinite(mean):
            cells.append("-")
            continue
        cell = ("+" if signed and mean > 0 else "") + text(mean, digits) + ("%" if is_share else "")
        if math.isfinite(margin):
            cell += f" ± {text(margin, digits if is_share else 2)}"
        cells.append(cell)
    return cells
