"""Writes the viewer: one page that holds a cube, reduced if it is large."""

import base64
import importlib.resources
import itertools
import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import write_text
from sissr_jax.files.cube import Cube, Rows
from sissr_jax.files.lights import load_conditions
from sissr_jax.files.wavelengths import known_or_assumed
from sissr_jax.measures import mrae
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.colour import XYZ_TO_SRGB

MAX_VALUES = 2**23
"""The most values in a page: 45 MB of text."""

_LIGHTS = {
    "D65": "Daylight (D65)",
    "D50": "Warm daylight (D50)",
    "A": "Tungsten (A)",
    "FL2": "Cool white tube (FL2)",
    "FL11": "Narrow-band tube (FL11)",
    "LED-B3": "White LED (LED-B3)",
    "E": "Equal energy (E): the values as they are",
}


def write_viewer(path: Path, cube: Cube, title: str, reference: Cube | None = None) -> None:
    """Writes the page. The cubes may still be on disk."""
    wavelengths = known_or_assumed(cube, title)
    if reference:
        _check_match(cube, reference)
    height, width, bands = cube.data.shape
    pixels = MAX_VALUES // (bands * (2 if reference else 1))
    step = next(n for n in itertools.count(1) if -(-height // n) * -(-width // n) <= pixels)
    arrays = {"cube": reduced(cube, step)}
    if reference:
        arrays |= {"reference": reduced(reference, step)}
        arrays |= {"error": reduced(_error_map(cube, reference), step)}

    lights = _lights(wavelengths, bands)
    data = {
        "size": [height, width],
        "step": step,
        "bands": list(range(1, bands + 1)) if wavelengths is None else wavelengths.tolist(),
        "unit": "band" if wavelengths is None else "nm",
        "lights": [(name, weights.tolist()) for name, weights in lights.items()],
        "light": len(lights) - 1 if cube.quantity == "radiance" else 0,
    }
    files = importlib.resources.files(__package__)
    template = (files / "viewer.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=title,
        about=f"{bands} bands" if wavelengths is None else describe(wavelengths),
        quantity=cube.quantity,
        data=data,
        arrays={k: base64.b64encode(v.astype("<f4").tobytes()).decode() for k, v in arrays.items()},
        script=(files / "viewer.js").read_text("utf-8"),
    )
    write_text(path, page)


def reduced(cube: Cube, step: int) -> np.ndarray:
    """Averages squares of `step` pixels, leaving out what is not finite."""
    height, width, bands = cube.data.shape
    sums = np.zeros((2, -(-height // step), -(-width // step), bands))
    for start, block in cube.blocks():
        known = np.isfinite(block)
        for total, part in zip(sums, (np.where(known, block, 0), known), strict=True):
            columns = np.add.reduceat(part, np.arange(0, width, step), axis=1, dtype=float)
            for row, values in enumerate(columns, start):
                total[row // step] += values
    with np.errstate(invalid="ignore"):
        return sums[0] / sums[1]


def _check_match(cube: Cube, reference: Cube) -> None:
    if cube.data.shape != reference.data.shape:
        raise InputError(
            f"The cube has shape {cube.data.shape} and the reference {reference.data.shape}. "
            "They must be equal; `sissr convert --resample` changes the bands."
        )
    grids = [c.wavelengths for c in (cube, reference) if c.wavelengths is not None]
    if len(grids) == 2 and not same_bands(*grids):
        raise InputError(
            f"The wavelengths differ: {describe(grids[0])} against {describe(grids[1])}. "
            "Match them with `sissr convert --resample`."
        )


def _error_map(cube: Cube, reference: Cube) -> Cube:
    def read(rows: slice) -> np.ndarray:
        pairs = zip(reference.blocks(rows), cube.blocks(rows), strict=True)
        return np.concatenate([mrae.map(x, y)[..., None] for (_, x), (_, y) in pairs])

    return Cube(Rows((*cube.data.shape[:2], 1), np.dtype(np.float32), read))


def _lights(wavelengths: Any, bands: int) -> dict[str, np.ndarray]:
    """Returns, for each light, the weights from a spectrum to linear sRGB."""
    if wavelengths is not None and wavelengths.min() <= 470 and wavelengths.max() >= 610:
        weights = {v: load_conditions(wavelengths, light=k).xyz_weights for k, v in _LIGHTS.items()}
        if all(xyz is not None for xyz in weights.values()):
            return {name: np.asarray(xyz) @ XYZ_TO_SRGB for name, xyz in weights.items()}
    thirds, count = np.zeros((bands, 3)), math.ceil(bands / 3)
    for channel, start in enumerate((bands - count, (bands - count) // 2, 0)):
        thirds[start : start + count, channel] = 1 / count
    return {"False colour: last, middle and first third of the bands": thirds}
