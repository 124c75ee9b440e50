"""OpenEXR in RGB or luminance alone. The photo is the data window: the pixels that are stored."""

from pathlib import Path

import numpy as np
import OpenEXR

from sissr_jax.errors import InputError
from sissr_jax.files.damage import quiet
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.spaces import LINEAR, with_primaries

_MAIN_LAYERS = ("", "rgb", "rgba", "beauty", "combined")  # Renderers' names for the main image.


def read(path: Path) -> StoredPhoto:
    with quiet():
        headers = [part.header for part in OpenEXR.File(str(path), header_only=True).parts]
        for header in headers:
            (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
            check_pixels(bottom - top + 1, right - left + 1)
        part, names = _main_layer([[c.name for c in header["channels"]] for header in headers])
        parts = OpenEXR.File(str(path), separate_channels=True).parts
    if len(parts) != len(headers):
        raise ValueError("its pixels cannot be read")
    values = np.stack([parts[part].channels[name].pixels for name in names], axis=-1)
    chromaticities = headers[part].get("chromaticities") if len(names) == 3 else None
    return StoredPhoto(values, with_primaries(LINEAR, chromaticities))  # Alpha is premultiplied.


def _main_layer(parts: list[list[str]]) -> tuple[int, list[str]]:
    """Returns the part and the channel names of the main image."""
    layers: dict[tuple[int, str], dict[str, str]] = {}
    for part, names in enumerate(parts):
        for name in names:
            layer, _, channel = name.rpartition(".")
            short = {"RED": "R", "GREEN": "G", "BLUE": "B"}.get(channel.upper(), channel.upper())
            layers.setdefault((part, layer), {})[short] = name

    for wanted in ("RGB", "Y"):
        found = [key for key, channels in layers.items() if set(wanted) <= channels.keys()]
        if wanted == "Y":  # Y is not a grey image if it comes with X or RY.
            found = [key for key in found if not {"X", "RY"} & layers[key].keys()]
        main = [key for key in found if key[1].rpartition(".")[2].lower() in _MAIN_LAYERS]
        if main or len(found) == 1:
            part, layer = min(main or found)
            return part, [layers[part, layer][channel] for channel in wanted]
        if found:
            choices = ", ".join(layer for _, layer in found)
            raise InputError(f"It has several layers ({choices}). Save one of them by itself.")
    raise InputError("It has no channels R, G and B. Save it as RGB.")
