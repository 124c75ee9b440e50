"""Helpers for all figures. They avoid pyplot, so no window opens and no global state changes."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sissr_jax.files.atomic import replacing


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.4, 2.6), **sharing: bool | str
) -> tuple[Figure, np.ndarray]:
    """Returns a figure and its axes as a grid. `size` is that of one panel, in inches."""
    figure = Figure((size[0] * columns + 0.6, size[1] * rows + 0.5), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)  # type: ignore[call-overload]
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def flow(
    count: int, columns: int, size: tuple[float, float] = (3.4, 2.6), **sharing: bool | str
) -> tuple[Figure, list[Axes]]:
    """Like `panels`, for `count` axes that fill rows of at most `columns`."""
    figure, axes = panels(math.ceil(count / columns), min(count, columns), size, **sharing)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def literal(text: str) -> str:
    """Escapes text so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def show(ax: Axes, image: np.ndarray, title: str, **options: Any) -> AxesImage:
    """Draws an image without axes, and returns what a colour bar needs."""
    ax.set_title(literal(title), fontsize="medium")
    ax.set_axis_off()
    return ax.imshow(image, interpolation="nearest", **options)


def save(figure: Figure, path: Path) -> None:
    """Writes a figure, in the format of the path's suffix."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
