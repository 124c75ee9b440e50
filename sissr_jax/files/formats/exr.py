"""Spectral OpenEXR (Fichet, Pacanowski and Wilkie, 2021): a channel for each wavelength."""

import io
import json
import re
from pathlib import Path

import numpy as np
import OpenEXR

from sissr_jax.errors import InputError
from sissr_jax.files.cube import QUANTITIES, Cube
from sissr_jax.files.formats import facts
from sissr_jax.files.formats.stored import Hints, LazyArray
from sissr_jax.files.quiet import quiet
from sissr_jax.files.wavelengths import in_nm
from sissr_jax.physics.bands import widths

_LAYERS = {"S0": "radiance", "T": "reflectance"}
_CHANNEL = re.compile(r"((?:.*\.)?(?:S0|T))\.(\d+(?:,\d*)?(?:[eE][-+]?\d+)?)([numc]?m|[MGT]?Hz)")
# The CIE 1931 observer as fitted by Wyman, Sloan and Shirley (2013), which spares the preview the
# loading of the CIE's tables: each lobe's height and centre, and its widths below and above that.
_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
_SRGB_FROM_XYZ = ((3.2406, -1.5372, -0.4986), (-0.9689, 1.8758, 0.0415), (0.0557, -0.2040, 1.0570))


def read(path: Path, hints: Hints) -> Cube:
    with quiet():
        header = OpenEXR.File(str(path), header_only=True).header()
    matches = [m for channel in header["channels"] if (m := _CHANNEL.fullmatch(channel.name))]
    layers = sorted({match[1] for match in matches})
    if not layers:
        raise InputError(f"{path} has no spectral channels, such as S0.550nm. Use a spectral file.")
    layer = layers[0] if len(layers) == 1 else hints.variable
    if layer not in layers:
        raise InputError(f"Choose the layer in {path} with --variable: {', '.join(layers)}.")
    centres = {match[0]: _centre(match) for match in matches if match[1] == layer}
    names = sorted(centres, key=centres.__getitem__)

    def load() -> np.ndarray:
        with quiet():
            channels = OpenEXR.File(str(path), separate_channels=True).channels()
        return np.stack([channels[name].pixels for name in names], axis=-1)

    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    data = LazyArray.whole((bottom - top + 1, right - left + 1, len(names)), np.float32, load)
    by_layer = _LAYERS[layer.rpartition(".")[2]]
    cube = Cube(
        data.bands_last(2),
        np.array([centres[name] for name in names]),
        header["quantity"] if header.get("quantity") in QUANTITIES else by_layer,
        float(header.get("divisor", 1)),
        fwhm=json.loads(header.get("fwhm", "null")),
        good_bands=json.loads(header.get("bbl", "null")),
    )
    return facts.with_text(cube, header.get(facts.TEXT, ""))


def write(path: Path, cube: Cube) -> None:
    if cube.wavelengths is None:
        raise InputError("A spectral OpenEXR file needs wavelengths. Give them with --wavelengths.")
    layer, data = "T" if cube.quantity == "reflectance" else "S0", cube.loaded().data
    names = [f"{layer}.{f'{nm:f}'.replace('.', ',')}nm" for nm in cube.wavelengths]
    if len(set(names)) < len(names):
        raise InputError(
            "A wavelength occurs twice, which OpenEXR cannot store. Use another format."
        )
    images = dict(zip(names, np.moveaxis(data, -1, 0), strict=True))
    images |= dict(zip("RGB", np.moveaxis(_preview(data, cube.wavelengths), -1, 0), strict=True))
    channels = {name: np.ascontiguousarray(image, np.float32) for name, image in images.items()}

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    header["spectralLayoutVersion"] = "1.0"
    if layer == "S0":  # The layout requires a unit, though a cube's scale is often relative.
        header["emissiveUnits"] = "W.m^-2.sr^-1"
    for name, fact in facts.facts(_in_rising_order(cube, cube.wavelengths)).items():
        if not name.startswith("wavelength"):
            header[name] = json.dumps(fact.tolist()) if isinstance(fact, np.ndarray) else str(fact)
    # The library does not report a write that fails as it closes its file.
    OpenEXR.File(header, channels).write(encoded := io.BytesIO())
    path.write_bytes(encoded.getbuffer())


def _centre(channel: re.Match[str]) -> float:
    centre = in_nm([float(channel[2].replace(",", "."))], channel[3])
    return 0.0 if centre is None else float(centre[0])


def _in_rising_order(cube: Cube, wavelengths: np.ndarray) -> Cube:
    """Returns the cube with its bands in the order in which they are read back."""
    order = np.argsort(wavelengths)
    lists = {key: getattr(cube, key) for key in ("wavelengths", "fwhm", "good_bands", "band_names")}
    ordered = {key: values[order] for key, values in lists.items() if values is not None}
    return cube.mapped(lambda x: x[..., order], **ordered)


def _preview(data: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Returns linear sRGB in which a flat spectrum is grey, or the mean if colours are missing."""
    xyz = np.zeros((3, len(wavelengths)))
    for curve, lobes in zip(xyz, _LOBES, strict=True):
        for height, centre, below, above in lobes:
            spread = np.where(wavelengths < centre, below, above)
            curve += height * np.exp(-0.5 * ((wavelengths - centre) / spread) ** 2)
    weights = np.array(_SRGB_FROM_XYZ) @ xyz * widths(wavelengths)
    if weights.sum(axis=1).min() < 10:  # Each is about 100 for the whole visible range.
        weights = np.ones_like(weights)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.stack([np.nan_to_num(row, posinf=0, neginf=0) @ weights.T for row in data])
