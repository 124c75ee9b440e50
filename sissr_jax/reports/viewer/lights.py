"""The viewer's illuminants, as weights from a spectrum to linear sRGB."""

import math
from pathlib import Path

import numpy as np

from sissr_jax.physics.bands import share_out

TABLE = Path(__file__).with_name("lights.npz")
"""The stored `light_table`, which saves seconds of imports. Run this module to update it."""

LIGHTS = {
    "D65": "Daylight (D65)",
    "D50": "Warm daylight (D50)",
    "A": "Tungsten (A)",
    "FL2": "Cool white tube (FL2)",
    "FL11": "Narrow-band tube (FL11)",
    "LED-B3": "White LED (LED-B3)",
    "E": "Values as they are (E)",
}


def true_colour(wavelengths: np.ndarray | None) -> dict[str, np.ndarray]:
    """Returns each illuminant's (bands, 3) weights, if the bands cover red, green and blue."""
    if wavelengths is None:
        return {}
    seen = wavelengths[(wavelengths >= 380) & (wavelengths <= 780)]
    if len(seen) < 3 or seen.min() > 470 or seen.max() < 610:
        return {}
    with np.load(TABLE) as table:
        return {
            name: share_out(table[light], table["wavelengths"], wavelengths)
            for light, name in LIGHTS.items()
        }


def false_colour(centres: np.ndarray) -> np.ndarray:
    """Returns weights that show the last, middle and first third of the bands as R, G and B."""
    bands, order = len(centres), np.argsort(centres)
    weights, count = np.zeros((bands, 3)), math.ceil(bands / 3)
    for channel, start in enumerate((bands - count, (bands - count) // 2, 0)):
        weights[order[start : start + count], channel] = 1 / count
    return weights


def light_table() -> dict[str, np.ndarray]:
    """Returns the wavelengths, and each illuminant's weights from reflectance to linear sRGB.

    An illuminant is dimmed until its white fits in sRGB, since clipping would change its colour.
    """
    # These load JAX and colour-science, which writing a page does not need.
    from sissr_jax.optics.illuminants import SEEN, load_conditions
    from sissr_jax.physics.colour import XYZ_TO_SRGB

    table = {"wavelengths": SEEN}
    for light in LIGHTS:
        weights = np.asarray(load_conditions(SEEN, light=light).xyz_weights) @ XYZ_TO_SRGB
        table[light] = (weights / weights.sum(axis=0).max()).astype(np.float32)
    return table


if __name__ == "__main__":
    np.savez_compressed(TABLE, allow_pickle=False, **light_table())
