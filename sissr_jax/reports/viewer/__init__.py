"""The viewer: a self-contained HTML page that shows a cube and works offline."""

import base64
import zlib
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.files.atomic import write_text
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
    reference_name: str = "unnamed",
) -> None:
    """Writes the viewer's page. The cubes are read in blocks, so they may be larger than memory.

    Args:
        path: The output file.
        cube: The cube to show.
        title: The heading of the page.
        reference: The true cube, for an error map and the true spectra.
        interval: The cube's lower and upper bound, which are shaded around its spectra.
        reference_name: The name that the page shows for the reference.
    """
    cubes = {"cube": _with_gaps(cube)}
    if reference:
        from sissr_jax.reports.viewer import error_map  # Only this needs JAX.

        error_map.check_match(cube, reference)
        cubes["reference"] = _with_gaps(reference)
    if interval:
        cubes["low"], cubes["high"] = map(_with_gaps, interval)
    height, width, bands = cube.data.shape
    step = fitting_step(height, width, len(cubes) * bands + (3 if reference else 0))
    layers = {name: reduced(layer, step) for name, layer in cubes.items()}
    scale = None
    if reference:
        layers["error"], found = error_map.measure_errors(
            cubes["cube"], cubes["reference"], layers, step
        )
        scale = found._asdict()

    wavelengths = known_or_assumed(cube, title)
    is_estimate = "estimate" in cube.notes or "model" in cube.notes
    facts = _facts(cube, wavelengths, step, is_estimate)
    checksums = [zlib.crc32(layer.data) for layer in layers.values()]
    page = render(
        "viewer/viewer.html",
        title=_printable(title),
        reference_name=_printable(reference_name),
        interval=_interval_meaning(interval[0]) if interval else "",
        about=f"{bands} bands" if wavelengths is None else describe(wavelengths),
        quantity=cube.quantity,
        bad_bands=0 if cube.good_bands is None else np.count_nonzero(~cube.good_bands),
        notes=cube.notes,
        is_estimate=is_estimate,
        facts=facts | {"scale": scale, "checksums": checksums},
        layers={name: _encoded(layer) for name, layer in layers.items()},
    )
    write_text(path, page)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()  # A file's name may be any bytes.


def _interval_meaning(low: Cube) -> str:
    """Returns the description of the interval in the lower bound's notes, or an empty string."""
    return low.notes.get("estimate", "").partition("lower bound of ")[2]


def _with_gaps(cube: Cube) -> Cube:
    """Returns the cube with NaN in the bands that its file marks as bad."""
    good = cube.good_bands
    if good is None or good.all():
        return cube
    return cube.mapped(lambda values: np.where(good, values, np.float32("nan")))


def _facts(
    cube: Cube, wavelengths: np.ndarray | None, step: int, is_estimate: bool
) -> dict[str, object]:
    """Returns the metadata that the page's script needs."""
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
        "isReflectance": cube.quantity == "reflectance",
        "isTrueColour": bool(lights),
        "lights": [{"name": name, "weights": weights.tolist()} for name, weights in shown.items()],
        "firstLight": len(shown) - 1 if cube.quantity == "radiance" else 0,
    }


def _encoded(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
