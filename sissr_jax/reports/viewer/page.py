"""Writes the viewer's page."""

import base64
from pathlib import Path

import numpy as np

from sissr_jax.files.atomic import write_text
from sissr_jax.files.cube import Cube
from sissr_jax.files.wavelengths import known_or_assumed
from sissr_jax.physics.bands import describe
from sissr_jax.reports.templates import render
from sissr_jax.reports.viewer.lights import false_colour, true_colour
from sissr_jax.reports.viewer.reduction import fitting_step, reduced

_VALUE_TITLES = {
    "reflectance": "reflectance (1 = white)",
    "radiance": "radiance (the file's units)",
    "unknown": "value (the file's units)",
}


def write_viewer(
    path: Path,
    cube: Cube,
    title: str,
    reference: Cube | None = None,
    interval: tuple[Cube, Cube] | None = None,
) -> None:
    """Writes the page. The cubes may still be on disk.

    Args:
        path: Where to write.
        cube: What to show.
        title: The heading of the page.
        reference: The true cube, for an error map and the true spectra.
        interval: The cube's lower and upper bound, which are shaded around its spectra.
    """
    layers = {"cube": _with_gaps(cube)}
    if reference:
        from sissr_jax.reports.viewer.error_map import error_sums  # It alone needs JAX.

        layers["reference"] = _with_gaps(reference)
        layers["error"] = error_sums(layers["cube"], layers["reference"])
    if interval:
        layers["low"], layers["high"] = map(_with_gaps, interval)
    height, width, bands = cube.data.shape
    step = fitting_step(height, width, sum(layer.data.shape[-1] for layer in layers.values()))

    wavelengths = known_or_assumed(cube, title)
    is_estimate = "estimate" in cube.notes or "model" in cube.notes
    page = render(
        "viewer/viewer.html",
        title=title.encode(errors="replace").decode(),  # A file's name may be any bytes.
        about=f"{bands} bands" if wavelengths is None else describe(wavelengths),
        quantity=cube.quantity,
        bad_bands=0 if cube.good_bands is None else np.count_nonzero(~cube.good_bands),
        notes=cube.notes,
        is_estimate=is_estimate,
        facts=_facts(cube, wavelengths, step, is_estimate),
        layers={name: _encoded(reduced(layer, step)) for name, layer in layers.items()},
    )
    write_text(path, page)


def _with_gaps(cube: Cube) -> Cube:
    """Returns the cube with NaN in the bands that its file marks as bad."""
    good = cube.good_bands
    if good is None or good.all():
        return cube
    return cube.mapped(lambda values: np.where(good, values, np.float32("nan")))


def _facts(
    cube: Cube, wavelengths: np.ndarray | None, step: int, is_estimate: bool
) -> dict[str, object]:
    """Returns what the script needs to know beside the values."""
    height, width, bands = cube.data.shape
    centres = np.arange(1, bands + 1) if wavelengths is None else wavelengths
    lights = true_colour(wavelengths)
    shown = lights or {"False colour": false_colour(centres)}
    value_title = _VALUE_TITLES[cube.quantity]
    return {
        "size": {"width": width, "height": height},
        "step": step,
        "bands": centres.tolist(),
        "hasWavelengths": wavelengths is not None,
        "valueTitle": f"Estimated {value_title}" if is_estimate else value_title.capitalize(),
        "isTrueColour": bool(lights),
        "lights": [{"name": name, "weights": weights.tolist()} for name, weights in shown.items()],
        "firstLight": len(shown) - 1 if cube.quantity == "radiance" else 0,
    }


def _encoded(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
