"""Draws the squares that were sampled on a chart, so that its fit can be checked."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from sissr_jax.colour_tables import colour_checker
from sissr_jax.files.atomic import replacing
from sissr_jax.photos.chart import ChartScore, patch_outlines
from sissr_jax.photos.folders import PICTURE_MARK
from sissr_jax.physics.bands import VISIBLE

_SIDE = 1200
_SURROUNDINGS = 2.0  # From the outer patches' centres, in distances between patches.
_FITTED, _OUTLIER, _UNUSED = "lime", "orange", "red"


def write_picture(path: Path, rgb: np.ndarray, chart: ChartScore) -> None:
    """Writes a PNG of the chart in a calibrated photo, with each patch's square and its error."""
    margin = _SURROUNDINGS * np.linalg.norm(chart.corners[1] - chart.corners[0]) / 5
    left, top = np.maximum(chart.corners.min(axis=0) - margin, 0).round().astype(int)
    right, bottom = (chart.corners.max(axis=0) + margin).round().astype(int)
    step = max(max(right - left, bottom - top) // _SIDE, 1)
    shown = np.nan_to_num(rgb[top:bottom:step, left:right:step]).clip(0, 1) ** (1 / 2.2)
    image = Image.fromarray(np.round(255 * shown).astype(np.uint8))
    zoom = _SIDE / max(image.size)
    image = image.resize((round(zoom * image.width), round(zoom * image.height)))

    draw, names = ImageDraw.Draw(image), colour_checker(VISIBLE)[0]
    outlines = ((patch_outlines(chart.corners) - (left, top)) / step + 0.5) * zoom
    for name, outline in zip(names, outlines, strict=True):
        colour, label = _UNUSED, "unused"
        if name in chart.errors:
            colour = _OUTLIER if name in chart.far_off else _FITTED
            label = f"{chart.errors[name]:.0%}"
        points = outline.ravel().tolist()
        draw.polygon(points, outline="black", width=5)
        draw.polygon(points, outline=colour, width=3)
        centre = outline.mean(axis=0).tolist()
        draw.text(centre, label, anchor="mm", font_size=16, stroke_width=2, stroke_fill="black")

    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", PICTURE_MARK)
    with replacing(path) as partial:
        image.save(partial, pnginfo=text)
