"""Transfer curves, from a stored value with white at 1 to linear light."""

from collections.abc import Callable

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]

# ITU-R BT.2408 puts the white of paper here, and leaves what is above for highlights.
_PQ_WHITE_NITS = 203
_HLG_WHITE_SIGNAL = 0.75


def linear(x: np.ndarray) -> np.ndarray:
    """No curve."""
    return x


def srgb(x: np.ndarray) -> np.ndarray:
    """`physics.colour.decode_srgb` in numpy, which compiles nothing for a new size."""
    return np.where(x > 0.04045, ((np.maximum(x, 0) + 0.055) / 1.055) ** 2.4, x / 12.92)


def mirrored(curve: Curve) -> Curve:
    """Extends a curve to negative values, by which floats hold colours outside their gamut."""
    return lambda x: np.copysign(curve(np.abs(x)), x)


def power(gamma: float) -> Curve:
    """A plain power."""
    return linear if gamma == 1 else mirrored(lambda x: x**gamma)


def tabulated(table: np.ndarray) -> Curve:
    """Joins rows of light for even steps from 0 to 1. Past 1, the power at the end goes on."""
    steps = np.linspace(0, 1, len(table))
    near_end = int(0.9 * (len(table) - 1))
    with np.errstate(all="ignore"):
        gammas = np.log(table[near_end] / table[-1]) / np.log(steps[near_end])

    def curve(x: np.ndarray) -> np.ndarray:
        inside = [np.interp(x[..., i], steps, column) for i, column in enumerate(table.T)]
        return np.stack(inside, axis=-1) * np.maximum(x, 1) ** gammas

    return mirrored(curve)


def bt709(x: np.ndarray) -> np.ndarray:
    """Undoes the camera curve of ITU-R BT.709, which BT.601 and BT.2020 share."""
    return np.where(x < 0.081, x / 4.5, ((x + 0.099) / 1.099) ** (1 / 0.45))


def smpte240(x: np.ndarray) -> np.ndarray:
    """Undoes the camera curve of SMPTE ST 240."""
    return np.where(x < 0.0913, x / 4, ((x + 0.1115) / 1.1115) ** (1 / 0.45))


def romm(x: np.ndarray) -> np.ndarray:
    """The curve of ProPhoto RGB, in ISO 22028-2."""
    return np.where(x < 1 / 32, x / 16, x**1.8)


def pq(x: np.ndarray) -> np.ndarray:
    """The perceptual quantiser of ITU-R BT.2100."""
    root = np.minimum(x, 1, dtype=float) ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return ratio ** (8192 / 1305) * (10_000 / _PQ_WHITE_NITS)


def hlg(x: np.ndarray) -> np.ndarray:
    """Hybrid log-gamma of ITU-R BT.2100, to the light of the scene and not of a display."""

    def scene(signal: np.ndarray) -> np.ndarray:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper)

    return scene(x) / scene(np.array(_HLG_WHITE_SIGNAL))
