"""Scores a model for sRGB against colour-science's four ways from a colour to a reflectance.

    python benchmarks/photo_accuracy.py CAVE [--munsell munsell_1269.csv] [--split validation]

The images are simulated and free of noise. Jakob's method optimises each colour, so all methods are
also scored on one random sample of pixels.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import colour
import numpy as np
from sissr_jax.data_builders.patches import palettes

import sissr_jax
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.files.spectra import read_spectra
from sissr_jax.measures import Conditions, mrae
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.colour import XYZ_TO_SRGB
from sissr_jax.reports import text

FLOOR = Conditions(floor=1e-3)


def smits(rgb: np.ndarray) -> colour.SpectralDistribution:
    """Puts the ten bins at their centres, which scores better than colour-science's own placing."""
    values = colour.recovery.RGB_to_sd_Smits1999(rgb).values
    return colour.SpectralDistribution(values, np.linspace(397, 703, 10))


def rivals() -> dict[str, Callable[[np.ndarray], Any]]:
    to_xyz, recovery = np.linalg.inv(XYZ_TO_SRGB), colour.recovery
    return {
        "Smits": smits,
        "Mallett": recovery.RGB_to_sd_Mallett2019,
        "Otsu": lambda rgb: recovery.XYZ_to_sd_Otsu2018(rgb @ to_xyz),
        "Jakob": lambda rgb: recovery.XYZ_to_sd_Jakob2019(rgb @ to_xyz),
    }


def recovered(name: str, colours: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        found = map(rivals()[name], colours.astype(float))
        return np.array([np.interp(VISIBLE, sd.wavelengths, sd.values) for sd in found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cave")
    parser.add_argument("--model", help="default: the shipped one")
    parser.add_argument("--munsell", type=Path, help="default: the reflectances of `patches`")
    parser.add_argument("--split", default="test")
    parser.add_argument("--pixels", type=int, default=200, help="of each scene")
    parser.add_argument("--rivals", nargs="*", default=list(rivals()))
    args = parser.parse_args()

    model, random = sissr_jax.load_model(args.model, consistent=True), np.random.default_rng(0)
    config = load_config("cave", {"camera.name": "srgb", "data.source": args.cave})
    whole, sampled = [], []
    for cube, _ in Experiment.from_config(parse_config(config)).split(args.split):
        rgb = cube @ np.asarray(model.camera.response)
        estimate = np.asarray(model.reconstruct(rgb))
        at = tuple(random.integers(cube.shape[:2], size=(args.pixels, 2)).T)
        others = [recovered(name, rgb[at]) for name in args.rivals]
        whole.append(float(mrae(cube, estimate, FLOOR)))
        sampled.append([mrae(cube[at], spectra, FLOOR) for spectra in (estimate[at], *others)])

    chips = palettes()[args.split]
    if args.munsell:
        table = read_spectra(args.munsell)
        chips = sissr_jax.resample(table.values, table.wavelengths, VISIBLE)
    colours = (chips @ np.asarray(model.camera.response)).astype(np.float32)
    flat = np.asarray(model.reconstruct(np.tile(colours[:, None, None], (1, 8, 8, 1))))[:, 4, 4]
    on_chips = [flat, *(recovered(name, colours) for name in args.rivals)]

    rows = [
        [f"CAVE {args.split}, {args.pixels} pixels a scene", *np.mean(sampled, 0).tolist()],
        [f"{len(chips)} flat patches", *(float(mrae(chips, x, FLOOR)) for x in on_chips)],
    ]
    print(text.table(["MRAE (%)", "sissr", *args.rivals], rows))
    print(f"On all pixels of those scenes, sissr scores {np.mean(whole):.2f}.")


if __name__ == "__main__":
    main()
