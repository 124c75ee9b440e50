"""The white balance and the colour matrix of camera raw, following chapter 6 of DNG 1.7."""

from typing import NamedTuple

import numpy as np

from sissr_jax.files.images.spaces import adapted_to_srgb, to_xyz

_ITERATIONS = 30


class DngCalibration(NamedTuple):
    """A sensor's response under one illuminant. The matrices act on columns.

    Attributes:
        from_xyz: Maps XYZ to the channels of a reference camera of this model.
        individual: Maps those to the channels of this file.
        forward: Maps the reference camera's white-balanced channels to XYZ, if it is known.
        kelvin: The illuminant's correlated colour temperature, if it is known.
    """

    from_xyz: np.ndarray
    individual: np.ndarray
    forward: np.ndarray | None = None
    kelvin: float | None = None


class Sensor(NamedTuple):
    """The colour metadata of a raw file.

    Attributes:
        neutral: The channels of a white surface as shot, if the file records them.
        calibrations: Any number of calibrations. If there are several, each has a temperature.
    """

    neutral: np.ndarray | None
    calibrations: tuple[DngCalibration, ...]

    def neutral_under(self, white: np.ndarray) -> np.ndarray:
        """Returns the channels of a white surface under an illuminant whose XYZ is `white`."""
        calibration = self._interpolated(white)
        return calibration.individual @ calibration.from_xyz @ white

    def to_srgb(self, neutral: np.ndarray) -> np.ndarray:
        """Returns the matrix that maps rows of channels, divided by `neutral`, to linear sRGB."""
        white = to_xyz().sum(axis=1)
        for _ in range(_ITERATIONS):  # The white and the matrices depend on each other.
            from_xyz, individual, forward, kelvin = self._interpolated(white)
            balanced_to_xyz = np.linalg.pinv(individual @ from_xyz) * neutral
            white = balanced_to_xyz.sum(axis=1)

        if forward is not None:
            to_reference = np.linalg.inv(individual) * neutral
            return adapted_to_srgb(forward / to_reference.sum(axis=1) @ to_reference)
        if kelvin is not None:
            return adapted_to_srgb(balanced_to_xyz)
        # As in LibRaw, the matrix is assumed to hold for balanced channels under any illuminant.
        from_srgb = individual @ from_xyz @ to_xyz()
        return np.linalg.pinv(from_srgb / from_srgb.sum(axis=1, keepdims=True)).T

    def _interpolated(self, white: np.ndarray) -> DngCalibration:
        """Interpolates the calibrations linearly in inverse temperature, without extrapolating."""
        if len(self.calibrations) == 1:
            return self.calibrations[0]
        kelvin = _temperature(white)
        from_xyz, individual, forward, kelvins = zip(*self.calibrations, strict=True)
        order = np.argsort(kelvins)[::-1]
        shares = np.eye(len(order))[:, order]
        weights = [np.interp(1 / kelvin, 1 / np.array(kelvins)[order], row) for row in shares]
        forwards = [matrix for matrix in forward if matrix is not None]
        if len(forwards) == len(weights):
            forwards = [np.tensordot(weights, forwards, 1)]
        return DngCalibration(
            np.tensordot(weights, from_xyz, 1),
            np.tensordot(weights, individual, 1),
            forwards[0] if forwards else None,
            kelvin,
        )


def valid_neutral(channels: np.ndarray) -> np.ndarray | None:
    """Returns the channels of a white, or None if they are only a placeholder."""
    return channels if np.isfinite(channels).all() and channels.min() > 0 else None


def _temperature(white: np.ndarray) -> float:
    """Estimates the CCT with McCamy's cubic where it is monotonic, avoiding colour-science."""
    x, y, _ = white / white.sum()
    n = min((x - 0.3320) / max(y - 0.1858, 1e-3), 1.28)
    return float(np.polyval([-449, 3525, -6823.3, 5520.33], n))
