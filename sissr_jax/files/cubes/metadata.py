"""What our own layouts store beside the values: .h5, .mat, .npz, .exr and folders."""

import dataclasses
import json
from collections.abc import Mapping

import numpy as np

from sissr_jax.cube import QUANTITIES, Cube, MapPosition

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


def with_facts(cube: Cube, known: Mapping) -> Cube:
    """Returns the cube with those of the `facts` that a file has, but for the wavelengths."""
    texts = json.loads(known.get(TEXT) or "{}")
    return dataclasses.replace(
        cube,
        quantity=known["quantity"] if known.get("quantity") in QUANTITIES else cube.quantity,
        divisor=cube.divisor * float(known.get("divisor", 1)),
        fwhm=known.get("fwhm", cube.fwhm),
        good_bands=known.get("bbl", cube.good_bands),
        notes=texts.get("notes", cube.notes),
        band_names=texts.get("band_names", cube.band_names),
        position=MapPosition(**texts["position"]) if "position" in texts else cube.position,
    )
