"""What our own layouts store beside the values: .h5, .mat, .npz, .exr and folders."""

import dataclasses
import json

import numpy as np

from sissr_jax.files.cube import QUANTITIES, Cube
from sissr_jax.files.map_position import MapPosition

TEXT = "sissr"
"""The name of the fact that holds the notes, band names and map position, as JSON."""


def facts(cube: Cube) -> dict[str, np.ndarray | str | float]:
    """Returns the facts that a cube has, by the names under which they are stored."""
    found: dict[str, np.ndarray | str | float] = {}
    if cube.wavelengths is not None:
        found |= {"wavelengths": cube.wavelengths, "wavelength_units": "nm"}
    if cube.fwhm is not None:
        found["fwhm"] = cube.fwhm
    if cube.good_bands is not None:
        found["bbl"] = cube.good_bands.astype(np.uint8)
    found |= {"quantity": cube.quantity, "divisor": float(cube.divisor)}
    texts = {
        "notes": cube.notes,
        "band_names": None if cube.band_names is None else cube.band_names.tolist(),
        "position": cube.position and dataclasses.asdict(cube.position),
    }
    if any(texts.values()):
        found[TEXT] = json.dumps({name: value for name, value in texts.items() if value})
    return found


def in_words(cube: Cube) -> list[str]:
    """Names the facts that would be missed if only the values were kept."""
    held = {
        "wavelengths": cube.wavelengths,
        "band widths": cube.fwhm,
        "bad-band list": cube.good_bands,
        "band names": cube.band_names,
        "map position": cube.position,
        "notes": cube.notes or None,
    }
    return [words for words, fact in held.items() if fact is not None]


def with_text(cube: Cube, text: str) -> Cube:
    """Returns the cube with what the fact called `TEXT` holds."""
    texts = json.loads(text or "{}")
    position = MapPosition(**texts["position"]) if "position" in texts else cube.position
    names = texts.get("band_names", cube.band_names)
    return dataclasses.replace(
        cube, notes=texts.get("notes", {}), band_names=names, position=position
    )


def known_quantity(text: object) -> str:
    """Returns a file's word for what it holds, if that is one of ours."""
    return str(text) if text in QUANTITIES else "unknown"


def widths_in_nm(widths: np.ndarray, centres: np.ndarray, nm: np.ndarray) -> np.ndarray | None:
    """Returns band widths in nm, from widths and centres in one unit and those centres in nm.

    A band's width is the same share of its centre in wavelength as in frequency.
    """
    if widths.size not in (1, nm.size):
        return None
    return (
        widths * np.ones(nm.size) if (nm == centres).all() else np.round(widths * nm / centres, 6)
    )
