"""Spectral OpenEXR (Fichet, Pacanowski and Wilkie, 2021): a channel for each wavelength."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR

from sissr_jax.errors import InputError
from sissr_jax.files.cube import QUANTITIES, Cube
from sissr_jax.files.formats.arrays import Choice, Stored

_LAYERS = {"S0": "radiance", "T": "reflectance"}
_NM = {"nm": 1.0, "um": 1e3, "mm": 1e6, "m": 1e9}
_CHANNEL = re.compile(r"(S0|T)\.(\d+(?:,\d*)?(?:[eE][-+]?\d+)?)([num]?m)")


def open_exr(path: Path, choice: Choice) -> Cube:
    header = OpenEXR.File(str(path), header_only=True).header()
    matches = [m for channel in header["channels"] if (m := _CHANNEL.fullmatch(channel.name))]
    layers = sorted({match[1] for match in matches})
    if not layers:
        raise InputError(f"{path} has no spectral channels, such as S0.550nm. Use a spectral file.")
    layer = layers[0] if len(layers) == 1 else choice.variable
    if layer not in layers:
        raise InputError(f"Choose the layer in {path} with --variable: {', '.join(layers)}.")
    centres = {m[0]: float(m[2].replace(",", ".")) * _NM[m[3]] for m in matches if m[1] == layer}
    names = sorted(centres, key=centres.__getitem__)
    wavelengths = [centres[name] for name in names]

    def load() -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints a warning for a cut file.
            channels = OpenEXR.File(str(path), separate_channels=True).channels()
        return np.stack([channels[name].pixels for name in names], axis=-1)

    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    data = Stored.whole((bottom - top + 1, right - left + 1, len(names)), np.float32, load)
    quantity = header["quantity"] if header.get("quantity") in QUANTITIES else _LAYERS[layer]
    return Cube(
        data.bands_last(2), np.array(wavelengths), quantity, float(header.get("divisor", 1))
    )


def write_exr(path: Path, cube: Cube) -> None:
    if cube.wavelengths is None:
        raise InputError("A spectral OpenEXR file needs wavelengths. Give them with --wavelengths.")
    layer, data = "T" if cube.quantity == "reflectance" else "S0", cube.loaded().data
    channels = {
        f"{layer}.{f'{nm:f}'.replace('.', ',')}nm": np.ascontiguousarray(
            data[..., band], np.float32
        )
        for band, nm in enumerate(cube.wavelengths)
    }
    if len(channels) < len(cube.wavelengths):
        raise InputError(
            "A wavelength occurs twice, which OpenEXR cannot store. Use another format."
        )
    header: dict[str, Any] = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    header |= {
        "spectralLayoutVersion": "1.0",
        "quantity": cube.quantity,
        "divisor": str(cube.divisor),
    }
    if layer == "S0":  # The layout requires a unit, though a cube's scale is often relative.
        header["emissiveUnits"] = "W.m^-2.sr^-1"
    OpenEXR.File(header, channels).write(str(path))
