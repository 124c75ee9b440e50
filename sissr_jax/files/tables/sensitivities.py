"""Reads spectral sensitivities from JSON and NTIRE files, and the RGB of a chart's patches."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cubes.numpy_files import npz_arrays
from sissr_jax.files.damage import reading
from sissr_jax.files.tables import read_table
from sissr_jax.files.tables.cells import SUMMARY, OtherContentError, Table, line_error, to_array
from sissr_jax.files.tables.cgats import FORMAT
from sissr_jax.files.tables.channels import default_names, rgb_order
from sissr_jax.files.tables.spectra import LARGEST_FRACTION, SpectraTable
from sissr_jax.files.wavelengths import parse_grid


def read_curves(path: Path) -> SpectraTable | None:
    """Returns the sensitivities in a JSON file or an NTIRE file, or None for any other format."""
    readers = {".json": _json, ".npz": _ntire, ".mat": _ntire}
    if path.suffix.lower() not in readers:
        return None
    with reading(path):
        return readers[path.suffix.lower()](path)


def read_patches(path: Path) -> np.ndarray:
    """Returns the RGB of each row of a table whose header names R, G and B."""
    return read_table(path, _patches)


def _patches(table: Table) -> np.ndarray:
    source, rows, keywords = table.source, table.rows, table.keywords
    headers = ((i, rgb_order([cell.text for cell in row])) for i, row in enumerate(rows))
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
    curves = np.array([content[name] for name in names], float)
    return SpectraTable([name.removesuffix("_ssf") for name in names], bands, curves)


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
    if filters.ndim != 2 or len(filters) != bands.size:
        raise InputError(
            f"{path} has filters of shape {filters.shape}. Save ({bands.size}, channels)."
        )
    return SpectraTable(default_names(filters.shape[1]), bands.ravel(), filters.T)
