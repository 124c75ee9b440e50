"""Reads a camera's curves, and the RGB of a chart's patches."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cells import SUMMARY, OtherContentError, Table, to_array
from sissr_jax.files.cgats import FORMAT
from sissr_jax.files.damage import reading
from sissr_jax.files.formats.numpy_files import npz_arrays
from sissr_jax.files.spectra import LARGEST_FRACTION, SpectraTable, spectra_of
from sissr_jax.files.tables import read_table

_RED = {"r", "red"}
_SPREAD = {"sd", "std", "stdev", "dev", "err", "error", "uncertainty"}
_CHANNELS = ((_RED, {"g", "green", "gr"}, {"b", "blue"}), ({"x"}, {"y"}, {"z"}))


def read_curves(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and the R, G, B curves of a table, rawtoaces JSON or NTIRE file."""
    readers = {".json": _rawtoaces, ".npz": _ntire, ".mat": _ntire}
    if path.suffix.lower() not in readers:
        return read_table(path, lambda table: _three_curves(table.source, spectra_of(table)))
    with reading(path):
        return _three_curves(str(path), readers[path.suffix.lower()](path))


def read_patches(path: Path) -> np.ndarray:
    """Returns the RGB of each row of a table whose header names R, G and B."""
    return read_table(path, _patches)


def _three_curves(source: str, spectra: SpectraTable) -> tuple[np.ndarray, np.ndarray]:
    names, wavelengths, curves = spectra
    if not np.isfinite(curves).all():
        raise InputError(f"{source} has NaN or infinite values. Replace them.")
    reds = [words for words in map(_words, names) if words & _RED and not words & _SPREAD]
    if len(reds) > 1 and len(curves) >= 6 and sum(words <= _RED for words in reds) != 1:
        raise InputError(
            f"{source} has {len(reds)} red curves, as if of several cameras. Keep one camera's, or "
            "head just its three R, G and B."
        )
    if order := _rgb_order(names):
        return wavelengths, curves[order].T
    if len(curves) != 3:
        raise OtherContentError(
            f"{source} has {len(curves)} curves. Head three of them R, G and B."
        )
    red, green, blue = wavelengths[curves.argmax(axis=1)]
    if not red >= green >= blue:
        raise InputError(
            f"The curves in {source} peak at {red:g}, {green:g} and {blue:g} nm, so they are not "
            "in the order R, G, B. Name each in the line right above its numbers."
        )
    return wavelengths, curves.T


def _patches(table: Table) -> np.ndarray:
    source, rows, keywords = table.source, table.rows, table.keywords
    headers = ((i, _rgb_order([cell.text for cell in row])) for i, row in enumerate(rows))
    start, order = next(((i, order) for i, order in headers if order), (0, None))
    # In CGATS, a chart's XYZ is a reference, and RGB_I heads the calibration curves of Argyll.
    fields = {cell.text for cell in rows[0]} if keywords else set()
    if order is None or "RGB_I" in fields or ("XYZ_X" in fields and "RGB_R" not in fields):
        raise OtherContentError(f"{source} has no header that names columns R, G and B. Add one.")
    patches = []
    for row in rows[start + 1 :]:
        cells = [row[i] for i in order]
        known = [cell.number is not None for cell in cells]
        if any(known) and not any(SUMMARY.fullmatch(cell.text) for cell in row):
            if not all(known):
                raise InputError(f"{source}, line {row[0].line}: R, G or B is no number. Mend it.")
            patches.append(cells)
    if not patches:
        raise OtherContentError(f"{source} has no numbers under R, G and B. Add a row a patch.")
    rgb = to_array(source, patches)
    if keywords.get(FORMAT, "").startswith("CTI"):  # Argyll's device values are in percent.
        return rgb / 100
    return rgb / 255 if keywords and LARGEST_FRACTION < rgb.max() <= 255 else rgb


def _rgb_order(names: Sequence[str]) -> list[int] | None:
    """Finds the first name of each channel, in names like `R`, `G1`, `RGB_B` or `blue (rel.)`.

    Three names that are otherwise alike go before others, as `B mean` does before `B max`.
    """
    words = [set() if own & _SPREAD else own for own in map(_words, names)]
    for i in range(2, len(words)):
        if "l" in words[i - 2] and "a" in words[i - 1]:  # CIELAB's b is no blue.
            words[i] = set()
    for channels in _CHANNELS:
        places = [[i for i, own in enumerate(words) if own & channel] for channel in channels]
        rest = [own.difference(*channels) for own in words]
        alike = ([[i for i in own if rest[i] == rest[red]] for own in places] for red in places[0])
        for found in itertools.chain(alike, [places]):
            order = [own[0] for own in found if own]
            if len(set(order)) == 3:
                return order
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+\*?", name.lower()))


def _rawtoaces(path: Path) -> SpectraTable:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or "spectral_data" not in content:
        raise InputError(f"{path} has no 'spectral_data'. Use a file in the rawtoaces format.")
    names, table = (content["spectral_data"][part]["main"] for part in ("index", "data"))
    return SpectraTable(
        names, np.array(list(table), float), np.array(list(table.values()), float).T
    )


def _ntire(path: Path) -> SpectraTable:
    from sissr_jax.files.formats.matlab import mat_arrays

    arrays = npz_arrays(path) if path.suffix.lower() == ".npz" else mat_arrays(path)
    if not {"filters", "bands"} <= arrays.keys():
        raise InputError(f"{path} lacks 'filters' or 'bands'. Save both, as NTIRE's files do.")
    bands, filters = (arrays[name].read(()).astype(float) for name in ("bands", "filters"))
    if filters.shape != (bands.size, 3):
        raise InputError(f"{path} has filters of shape {filters.shape}. Save ({bands.size}, 3).")
    return SpectraTable(["R", "G", "B"], bands.ravel(), filters.T)
