"""Learned weights: an image for each class or, for features that are no pixels, bars."""

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.figures.style import COLOURS, Plot, styled
from sgdrun.store.run import Run

MAX_IMAGES = 100
MAX_BARS = 25
MAX_CHANNELS = 4


@styled
def weights_figure(run: Run) -> Plot:
    recipe, weights = run.recipe, run.weights[:MAX_IMAGES]
    titles = [str(label) for label in recipe.classes[-len(run.weights) :]] or [recipe.target or "weights"]
    side = round(recipe.width**0.5)
    shape = recipe.image_shape or (
        (side, side) if recipe.kind != "table" and side**2 == recipe.width > 60 else ()
    )
    if not shape:
        return _bars(run, titles)
    columns = min(len(weights), 5 if len(weights) <= 25 else 10)
    rows = -(-len(weights) // columns)
    figure = Plot(max(3.2, 1.15 * columns + 0.9), max(2.4, 1.35 * rows))
    grid, extreme = figure.subplots(rows, columns, squeeze=False), float(np.abs(weights).max()) or 1.0
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, row, title in zip(grid.flat, weights, titles, strict=False):
        pixels = _picture(row.reshape(shape))
        image = axes.imshow(pixels, cmap="RdBu_r", vmin=-extreme, vmax=extreme, interpolation="nearest")
        axes.set_title(title)
    figure.colorbar(image, ax=grid, label="Weight", shrink=0.85)
    return figure


def _picture(pixels: Array) -> Array:
    """The mean over the colour channels, whether they come first or last."""
    if pixels.ndim == 3 and pixels.shape[0] <= MAX_CHANNELS and pixels.shape[0] < pixels.shape[2]:
        return pixels.mean(axis=0)
    return pixels.reshape(*pixels.shape[:2], -1).mean(axis=2)


def _bars(run: Run, titles: list[str]) -> Plot:
    weights, names = run.weights[:5], run.recipe.feature_names()
    largest = np.argsort(-np.abs(run.weights).max(axis=0), kind="stable")[:MAX_BARS][::-1]
    figure = Plot(max(6.4, 2.4 + 1.4 * len(weights)), 1.2 + 0.22 * len(largest))
    grid = figure.subplots(1, len(weights), sharex=True, sharey=True, squeeze=False)[0]
    for axes, row, title in zip(grid, weights, titles, strict=False):
        axes.barh(range(len(largest)), row[largest], color=COLOURS[0])
        axes.set_yticks(range(len(largest)), [names[feature][:50] for feature in largest])
        axes.set_title(title)
        axes.locator_params(axis="x", nbins=6 if len(weights) == 1 else 3)
    figure.supxlabel(
        "Weight (number columns standardised)" if run.config.get("standardize") else "Weight", fontsize=9
    )
    return figure
