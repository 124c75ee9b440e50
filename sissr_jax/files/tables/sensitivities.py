"""Reads a camera's spectral sensitivities, and the RGB values of a chart's patches."""

import itertools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cubes.numpy_files import npz_arrays
from sissr_jax.files.damage import reading
from sissr_jax.files.tables import read_table
from sissr_jax.files.tables.cells import SUMMARY, OtherContentError, Table, line_error, to_array
from sissr_jax.files.tables.cgats import FORMAT
from sissr_jax.files.tables.spectra import LARGEST_FRACTION, SPREAD_WORDS, SpectraTable, spectra_of
from sissr_jax.files.tables.spectra_block import read_block
from sissr_jax.files.wavelengths import parse_grid

logger = logging.getLogger(__name__)

_SAME_SHAPE = 0.1  # The largest difference between two curves, as a fraction of their peaks.
_RED = {"r", "red"}
_CHANNELS = ((_RED, {"g", "green", "gr"}, {"b", "blue"}), ({"x"}, {"y"}, {"z"}))


def read_curves(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and RGB sensitivities in a table, a JSON file or an NTIRE file."""
    readers = {".json": _json, ".npz": _ntire, ".mat": _ntire}
    if path.suffix.lower() not in readers or path.is_dir():
        return read_table(
            path, lambda table: _three_curves(table.source, spectra_of(read_block(table)))
        )
    with reading(path):
        return _three_curves(str(path), readers[path.suffix.lower()](path))


def read_patches(path: Path) -> np.ndarray:
    """Returns the RGB of each row of a table whose header names R, G and B."""
    return read_table(path, _patches)


def _three_curves(source: str, spectra: SpectraTable) -> tuple[np.ndarray, np.ndarray]:
    names, wavelengths, curves = spectra
    if not np.isfinite(curves).all():
        raise InputError(f"{source} has NaN or infinite values. Replace them.")
    reds = [words for words in map(_words, names) if words & _RED and not words & SPREAD_WORDS]
    if len(reds) > 1 and len(curves) >= 6 and sum(words <= _RED for words in reds) != 1:
        raise InputError(
            f"{source} has {len(reds)} red sensitivities, so it may list several cameras. Keep one."
        )
    if order := _rgb_order(names):
        _check_unused(source, spectra, order)
        return wavelengths, curves[order].T
    if len(curves) != 3:
        raise OtherContentError(
            f"{source} has {len(curves)} curves. Keep three, labelled R, G and B."
        )
    red, green, blue = wavelengths[curves.argmax(axis=1)]
    if not red >= green >= blue:
        raise InputError(
            f"The sensitivities in {source} peak at {red:g}, {green:g} and {blue:g} nm, so they "
            "are not in the order R, G, B. Label each R, G or B directly above its values."
        )
    return wavelengths, curves.T


def _check_unused(source: str, spectra: SpectraTable, order: list[int]) -> None:
    """Raises an error for a fourth channel. Uncertainties and a second green are ignored."""
    shapes = spectra.values / np.abs(spectra.values).max(axis=1, keepdims=True).clip(1e-300)
    for i, name in enumerate(spectra.names):
        if i in order or _words(name) & SPREAD_WORDS:
            continue
        label = repr(name) if name else f"number {i + 1}"
        if np.abs(shapes[order] - shapes[i]).max(axis=1).min() > _SAME_SHAPE:
            raise InputError(
                f"{source} has the curve {label} besides R, G and B, but a camera has only three "
                "channels. Remove that curve to use those three."
            )
        logger.warning("Ignoring the curve %s of %s, which resembles R, G or B.", label, source)


def _patches(table: Table) -> np.ndarray:
    source, rows, keywords = table.source, table.rows, table.keywords
    headers = ((i, _rgb_order([cell.text for cell in row])) for i, row in enumerate(rows))
    start, order = next(((i, order) for i, order in headers if order), (0, None))
    # In CGATS, a chart's XYZ is a reference, and RGB_I marks the calibration curves of Argyll.
    fields = {cell.text for cell in rows[0]} if keywords else set()
    if order is None or "RGB_I" in fields or ("XYZ_X" in fields and "RGB_R" not in fields):
        raise OtherContentError(f"{source} has no header that names columns R, G and B. Add one.")
    patches = []
    for row in rows[start + 1 :]:
        cells = [row[i] for i in order]
        known = [cell.number is not None for cell in cells]
        if any(known) and not any(SUMMARY.fullmatch(cell.text) for cell in row):
            if not all(known):
                raise line_error(source, row[0], "R, G or B is not a number", "Fix it.")
            patches.append(cells)
    if not patches:
        raise OtherContentError(f"{source} has no numbers under R, G and B. Add one row per patch.")
    rgb = to_array(source, patches)
    if keywords.get(FORMAT, "").startswith("CTI"):  # Argyll's device values are in percent.
        return rgb / 100
    is_8_bit = np.mean(rgb > LARGEST_FRACTION) > 0.25 and rgb.max() <= 255
    return rgb / 255 if keywords and is_8_bit else rgb


def _rgb_order(names: Sequence[str]) -> list[int] | None:
    """Finds the first name of each channel, in names like `R`, `G1`, `RGB_B` or `blue (rel.)`.

    Three names that are otherwise alike are preferred, as `B mean` is to `B max`.
    """
    words = [set() if each & SPREAD_WORDS else each for each in map(_words, names)]
    for i in range(2, len(words)):
        if "l" in words[i - 2] and "a" in words[i - 1]:  # CIELAB's b is no blue.
            words[i] = set()
    for channels in _CHANNELS:
        places = [[i for i, each in enumerate(words) if each & channel] for channel in channels]
        rest = [each.difference(*channels) for each in words]
        alike = ([[i for i in ids if rest[i] == rest[red]] for ids in places] for red in places[0])
        for found in itertools.chain(alike, [places]):
            order = [ids[0] for ids in found if ids]
            if len(set(order)) == 3:
                return order
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+\*?", name.lower()))


def _json(path: Path) -> SpectraTable:
    # The files of DCamProf may have comments.
    text = re.sub(rb'("(?:[^"\\]|\\.)*")|//.*', rb"\1", path.read_bytes())
    content = json.loads(text)
    if isinstance(content, dict) and "spectral_data" in content:
        return _rawtoaces(content)
    if isinstance(content, dict) and "ssf_bands" in content:
        return _dcamprof(path, content)
    raise InputError(
        f"{path} has neither 'spectral_data' nor 'ssf_bands'. Use the JSON format of rawtoaces or "
        "of DCamProf, or a table."
    )


def _dcamprof(path: Path, content: dict[str, Any]) -> SpectraTable:
    names, bands = ["red_ssf", "green_ssf", "blue_ssf"], np.array(content["ssf_bands"], float)
    names += [key for key in content if key.endswith("_ssf") and key not in names]
    if len(bands) == 3 and bands[2] < bands[1]:  # The first, the last and the step.
        bands = parse_grid(":".join(map(str, bands)))
    for name in names:
        if np.shape(content.get(name, [])) != bands.shape:
            raise InputError(f"{path} needs {len(bands)} values in {name!r}, one for each band.")
    return SpectraTable(names, bands, np.array([content[name] for name in names], float))


def _rawtoaces(content: dict[str, Any]) -> SpectraTable:
    names, table = (content["spectral_data"][part]["main"] for part in ("index", "data"))
    return SpectraTable(
        names, np.array(list(table), float), np.array(list(table.values()), float).T
    )


def _ntire(path: Path) -> SpectraTable:
    from sissr_jax.files.cubes.matlab import mat_arrays

    arrays = npz_arrays(path) if path.suffix.lower() == ".npz" else mat_arrays(path)
    if not {"filters", "bands"} <= arrays.keys():
        raise InputError(f"{path} lacks 'filters' or 'bands'. Save both, as NTIRE's files do.")
    bands, filters = (arrays[name].read(()).astype(float) for name in ("bands", "filters"))
    if filters.shape != (bands.size, 3):
        raise InputError(f"{path} has filters of shape {filters.shape}. Save ({bands.size}, 3).")
    return SpectraTable(["R", "G", "B"], bands.ravel(), filters.T)
