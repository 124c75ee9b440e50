"""Makes the viewer's table of lights: `python -m sissr_jax.reports.viewer.light_table`."""

import numpy as np

from sissr_jax.optics.illuminants import SEEN, load_conditions
from sissr_jax.physics.colour import XYZ_TO_SRGB
from sissr_jax.reports.viewer.lights import LIGHTS, TABLE


def light_table() -> dict[str, np.ndarray]:
    """Returns the wavelengths, and each light's weights from a reflectance to linear sRGB.

    A light is dimmed until its white fits in sRGB, since clipping would change its colour.
    """
    table = {"wavelengths": SEEN}
    for light in LIGHTS:
        weights = np.asarray(load_conditions(SEEN, light=light).xyz_weights) @ XYZ_TO_SRGB
        table[light] = (weights / weights.sum(axis=0).max()).astype(np.float32)
    return table


if __name__ == "__main__":
    np.savez_compressed(TABLE, allow_pickle=False, **light_table())
