"""Helpers for all figures. They avoid pyplot, so no window opens."""

import contextlib
import math
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from sissr_jax.files.atomic import replacing

ONE_COLUMN, TWO_COLUMNS = 3.25, 6.875
"""The widths of a figure in inches, as in CVPR's template."""

LINE_HEIGHT, _LETTER_WIDTH = 0.125, 0.058  # In inches, in the type of `for_print`.
_FOR_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType. Many publishers reject the default, Type 3.
}


def for_print() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which figures are made and saved with type of a size for print."""
    return mpl.rc_context(_FOR_PRINT)


def printed(
    rows: int, columns: int, aspect: float, **sharing: bool | str
) -> tuple[Figure, np.ndarray]:
    """Like `panels`, but as wide as one or two columns. `aspect` is a panel's height over width."""
    width = ((ONE_COLUMN if columns == 1 else TWO_COLUMNS) - 0.6) / columns
    return panels(rows, columns, (width, aspect * width), **sharing)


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


def wrapped(text: str, inches: float) -> str:
    """Breaks text into lines of about that width. A word that nearly fits stays whole."""
    width = max(int(inches / _LETTER_WIDTH), 8)
    longest = max(map(len, text.split()), default=0)
    return textwrap.fill(text, longest if width < longest <= 1.25 * width else width)


def show(ax: Axes, image: ArrayLike, title: str, **options: Any) -> AxesImage:
    """Draws an image without ticks, and returns what a colour bar needs."""
    ax.set_title(literal(title), fontsize="medium")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax.imshow(np.asarray(image), interpolation="none", **options)


def error_scale(
    maps: Iterable[ArrayLike], percentile: float = 98, colours: str = "magma"
) -> dict[str, Any]:
    """Returns the options of `show` for one colour scale, which no single map can dominate."""
    known = (np.ma.masked_invalid(np.asarray(values)).compressed() for values in maps)
    tops = [np.percentile(values, percentile) for values in known if values.size]
    top = float(np.median(tops or [0])) or max(tops, default=0) or 1
    return {"cmap": mpl.colormaps[colours].with_extremes(bad="0.6"), "vmin": 0, "vmax": top}


def legend(figure: Figure, axes: Iterable[Axes]) -> None:
    """Puts one legend of all lines below a figure, and makes the figure taller by its height."""
    lines: dict[str, Artist] = {}
    for line in (line for ax in axes for line in ax.lines):
        if not (label := str(line.get_label())).startswith("_child"):
            lines.setdefault(label, line)
    scale, (width, height) = mpl.rcParams["font.size"] / 7, figure.get_size_inches()
    labels = [wrapped(label, (width - 0.6) / scale) for label in lines]
    widths = [scale * (0.45 + _LETTER_WIDTH * max(map(len, x.splitlines()))) for x in labels]
    columns = len(labels) if sum(widths) < width else max(1, int(width / max(widths)))
    box = figure.legend(
        lines.values(), labels, loc="outside lower center", ncols=columns, frameon=False
    )
    figure.set_figheight(height + box.get_window_extent().height / figure.dpi)


def save(figure: Figure, path: Path) -> None:
    """Writes a figure, in the format of the path's suffix. The same figure gives the same bytes."""
    undated = {"CreationDate": None} if path.suffix == ".pdf" else None
    with replacing(path) as partial:
        figure.savefig(partial, metadata=undated)
    figure.set_layout_engine("none")  # Another format can reuse the layout, which is slow.
