"""Makes a photo's values those of absolute reflectance, by a white patch or a chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.models.model import Model
from sissr_jax.photos.chart import ChartScore, read_chart, score_chart
from sissr_jax.photos.chart_reference import BEFORE_2014, reference_spectra
from sissr_jax.photos.chart_search import find_chart
from sissr_jax.photos.inputs import Name, PhotoInput
from sissr_jax.photos.white import parse_white, white_gains

_STRIP_PIXELS = 2**15


def make_absolute(
    shot: PhotoInput,
    model: Model,
    white: Sequence[float] | None,
    chart: str | ArrayLike | None,
    reference: Name | None,
) -> tuple[str, ChartScore | None]:
    """Changes the photo in place, to spare memory, and says how."""
    rgb, camera = shot.photo.rgb, shot.setup.camera
    if white is not None:
        patch = parse_white(white)
        np.multiply(rgb, white_gains(rgb, shot.clipped, patch, camera), out=rgb)
        return f"absolute, by {patch} with a reflectance of {patch.reflectance:g}", None
    if chart is None:
        return "none, so values are relative to the photo's white", None
    reference = BEFORE_2014 if reference is None else reference
    spectra = reference_spectra(reference, camera.wavelengths)
    if isinstance(chart, str) and chart == "auto":
        found = find_chart(rgb, shot.clipped, camera, spectra)
    else:
        found = read_chart(rgb, shot.clipped, chart, camera, spectra)
    step = max(_STRIP_PIXELS // rgb.shape[1], 1)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(rgb), step):
            rgb[start : start + step] = found.correction(rgb[start : start + step])
    corners = ",".join(f"{number:g}" for number in found.corners.ravel())
    note = f"absolute, by the ColorChecker ({Path(reference).name}) at {corners}"
    return note, score_chart(found, model, camera)
