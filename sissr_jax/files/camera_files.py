"""Reads and writes a camera's curves, and reads the RGB of a chart's patches."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.damage import reading
from sissr_jax.files.formats.matlab import mat_arrays
from sissr_jax.files.formats.numpy_files import npz_arrays
from sissr_jax.files.spectra import Spectra, read_spectra
from sissr_jax.files.tables import SUMMARY, read_grid, to_array

_CHANNELS = (("r|red", "g|green|gr", "b|blue"), ("x", "y", "z"))


def read_curves(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and the R, G, B curves of a table, rawtoaces JSON or NTIRE file."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".json":
            names, wavelengths, curves = _rawtoaces(path)
        elif suffix in (".npz", ".mat"):
            names, wavelengths, curves = _ntire(path)
        else:
            names, wavelengths, curves = read_spectra(path)
    if not np.isfinite(curves).all():
        raise InputError(f"{path} has NaN or infinite values. Replace them.")

    if (order := _rgb_order(names)) is None:
        if len(curves) != 3:
            raise InputError(f"{path} has {len(curves)} curves. Head three of them R, G and B.")
        red, green, blue = wavelengths[curves.argmax(axis=1)]
        if not red >= green >= blue:
            raise InputError(
                f"The curves in {path} peak at {red:g}, {green:g} and {blue:g} nm, so they are not "
                "in the order R, G, B. Name each in the line right above its numbers."
            )
        order = [0, 1, 2]
    return wavelengths, curves[order].T


def write_curves(path: Path, wavelengths: np.ndarray, curves: np.ndarray) -> None:
    """Writes a table that `read_curves` reads."""
    table = np.c_[wavelengths, curves][np.argsort(wavelengths)]
    with replacing(path) as partial:
        np.savetxt(partial, table, "%.8g", ",", header="wavelength,R,G,B", comments="")


def read_patches(path: Path) -> np.ndarray:
    """Returns the RGB of each row of a table whose header names R, G and B."""
    rows = read_grid(path)
    headers = ((i, _rgb_order([cell.text for cell in row])) for i, row in enumerate(rows))
    start, order = next(((i, order) for i, order in headers if order), (0, None))
    if order is None:
        raise InputError(f"{path} has no header. Add one that names the columns R, G and B.")
    table = []
    for row in rows[start + 1 :]:
        cells = [row[i] for i in order]
        known = [cell.number is not None for cell in cells]
        if any(known) and not any(SUMMARY.fullmatch(cell.text) for cell in row):
            if not all(known):
                raise InputError(f"{path}, line {row[0].line}: R, G or B is no number. Mend it.")
            table.append(cells)
    return to_array(path, table).reshape(-1, 3)


def _rgb_order(names: Sequence[str]) -> list[int] | None:
    """Finds the first name of each channel, in names like `R`, `G1` or `blue (rel.)`."""
    words = [re.findall(r"[a-z]+\*?", name.lower()) for name in names]  # CIELAB's b* is no blue.
    for channels in _CHANNELS:
        found = [
            [i for i, own in enumerate(words) if set(own) & set(c.split("|"))] for c in channels
        ]
        if len(set(order := [places[0] for places in found if places])) == 3:
            return order
    return None


def _rawtoaces(path: Path) -> Spectra:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or "spectral_data" not in content:
        raise InputError(f"{path} has no 'spectral_data'. Use a file in the rawtoaces format.")
    names, table = (content["spectral_data"][part]["main"] for part in ("index", "data"))
    return Spectra(names, np.array(list(table), float), np.array(list(table.values()), float).T)


def _ntire(path: Path) -> Spectra:
    arrays = npz_arrays(path) if path.suffix.lower() == ".npz" else mat_arrays(path)
    if not {"filters", "bands"} <= arrays.keys():
        raise InputError(f"{path} lacks 'filters' or 'bands'. Save both, as NTIRE's files do.")
    bands, filters = (arrays[name].read(()).astype(float) for name in ("bands", "filters"))
    if filters.shape != (bands.size, 3):
        raise InputError(f"{path} has filters of shape {filters.shape}. Save ({bands.size}, 3).")
    return Spectra(["R", "G", "B"], bands.ravel(), filters.T)
