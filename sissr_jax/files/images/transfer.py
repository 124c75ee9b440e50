"""Transfer curves, from a stored value with white at 1 to linear light."""

from collections.abc import Callable

import numpy as np

from sissr_jax.colour_tables import colour_science

Curve = Callable[[np.ndarray], np.ndarray]

# ITU-R BT.2408 puts diffuse white here, and reserves higher values for highlights.
_PQ_WHITE_NITS = 203
HLG_WHITE = 3.179551  # Scene light, not display light, at a signal of 0.75.


def identity(x: np.ndarray) -> np.ndarray:
    return x


def srgb(x: np.ndarray) -> np.ndarray:
    """Like `physics.colour.decode_srgb`, but in NumPy, so a new size needs no compilation."""
    return np.where(x > 0.04045, ((np.maximum(x, 0) + 0.055) / 1.055) ** 2.4, x / 12.92)


def mirrored(curve: Curve) -> Curve:
    """Extends a curve to negative values, which represent colours outside the gamut."""
    return lambda x: np.copysign(curve(np.abs(x)), x)


def power(gamma: float) -> Curve:
    """Returns a power-law curve."""
    return identity if gamma == 1 else mirrored(lambda x: x**gamma)


def tabulated(table: np.ndarray) -> Curve:
    """Interpolates a table of evenly spaced inputs from 0 to 1, with a power law above 1."""
    steps = np.linspace(0, 1, len(table))
    near_end = int(0.9 * (len(table) - 1))
    with np.errstate(all="ignore"):
        gammas = np.log(table[near_end] / table[-1]) / np.log(steps[near_end])

    def curve(x: np.ndarray) -> np.ndarray:
        inside = [np.interp(x[..., i], steps, column) for i, column in enumerate(table.T)]
        return np.stack(inside, axis=-1) * np.maximum(x, 1) ** gammas

    return mirrored(curve)


def standard(name: str, white: float = 1) -> Curve:
    """Returns a curve by its name in colour-science, scaled so that `white` becomes 1."""
    return mirrored(lambda x: colour_science().cctf_decoding(x, name) / white)


def pq(x: np.ndarray) -> np.ndarray:
    """Decodes the perceptual quantiser of ITU-R BT.2100, whose signal ends at 1."""
    return standard("ST 2084", _PQ_WHITE_NITS)(np.clip(x, -1, 1))
