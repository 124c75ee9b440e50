"""Corrects a photo's tone curve, colour and flare, using patches of known reflectance."""

from typing import NamedTuple

import numpy as np

from sissr_jax.physics.camera import Camera, require_rgb

# These were chosen on simulated cameras, illuminants and tone curves.
_SEGMENTS = 4
_OUTLIER_SCALE = 0.2  # A patch with a larger relative error is down-weighted.
_BEND_COST, _SLOPE_COST, _SATURATION_COST = 0.6, 0.01, 0.1
_FLARE_COST, _FLARE_TINT_COST = 2.0, 12.0

_DEEP_SHADOW = 0.016  # Half the reflectance of a chart's black.
_TINY = 1e-30
_THIRDS = np.full(3, 1 / 3, np.float32)


class Correction(NamedTuple):
    """A map from a photo's linear RGB to a camera's RGB of the reflectance.

    Both curves are increasing, and linear beyond the patches' range, so they extrapolate safely.

    Attributes:
        top: The patches' largest value. The photo is divided by it first.
        knots: The logs of the values at which the tone curve's segments meet; the last is 0.
        powers: The exponent of each segment, which acts on each channel alone.
        brightness_power: The exponent of a pixel's brightness. It does not change saturation.
        matrix: Mixes the channels, after the curves.
        flare: Is subtracted last. It fades out in deep shadow, so that black stays black.
        white: The camera's RGB of a perfect white.
    """

    top: float
    knots: np.ndarray
    powers: np.ndarray
    brightness_power: float
    matrix: np.ndarray
    flare: np.ndarray
    white: np.ndarray

    def __call__(self, rgb: np.ndarray, shading: np.ndarray | float = 1.0) -> np.ndarray:
        """Returns corrected colours in the input's dtype, without a `shading` in linear light."""
        mixed = (self.linearised(rgb) / shading) @ self.matrix.astype(rgb.dtype)
        knee = max(float(self.flare.mean()), 0) + _DEEP_SHADOW
        share = np.clip(mixed @ _THIRDS / knee, 0, 1)[..., None]
        return (mixed - share * self.flare.astype(rgb.dtype)) * self.white.astype(rgb.dtype)

    def linearised(self, rgb: np.ndarray) -> np.ndarray:
        """Returns the colours after the two curves alone."""
        values, knots = rgb / self.top, self.knots.tolist()
        logs, log_gain = np.log(np.maximum(np.abs(values), _TINY)), np.zeros_like(values)
        for low, high, power in zip(knots[:-1], knots[1:], self.powers.tolist(), strict=True):
            log_gain += (power - 1) * (np.clip(logs, low, high) - high)
        values *= np.exp(log_gain)
        lowest = float(np.exp(-self.powers @ np.diff(self.knots)))
        brightness = np.clip(np.abs(values) @ _THIRDS, max(lowest, _TINY), 1)
        return values * (brightness ** (self.brightness_power - 1))[..., None]

    def shading(self, board: "Board") -> np.ndarray:
        """Returns the light on each place of a board, relative to that on its centre.

        This ratio depends on the tone curve's slope at one level, so the curve's kinks are
        smoothed, and it keeps its last slope for a board that is brighter than the patches.
        """
        from scipy.interpolate import PchipInterpolator  # It is slow to import.

        curve = PchipInterpolator(
            self.knots, np.cumsum(np.r_[0, self.powers * np.diff(self.knots)])
        )

        def light(rgb: np.ndarray) -> np.ndarray:
            logs = np.log(rgb / self.top)
            inside = np.clip(logs, self.knots[0], 0)
            values = np.exp(curve(inside) + curve(inside, 1) * (logs - inside))
            return values * values.mean(axis=-1, keepdims=True) ** (self.brightness_power - 1)

        return light(board.colours) / light(board.centre)


class Board(NamedTuple):
    """A photo's colours of a blank board, at some places and at the centre of the frame."""

    colours: np.ndarray
    centre: np.ndarray

    def at(self, places: np.ndarray) -> "Board":
        """Returns the board at some of its places."""
        return self._replace(colours=self.colours[places])


def fit_correction(
    rgb: np.ndarray, spectra: np.ndarray, camera: Camera, board: Board | None = None
) -> Correction:
    """Fits a correction to patches that are not black. It tolerates a few outliers.

    A `board` at the patches' places gives their shading. Its photo has the same tone curve, so
    the shading is recomputed for each curve that is tried.
    """
    import scipy.optimize  # It is slow to import.

    require_rgb(camera.channels, "The correction from a colour chart", "Leave out the chart.")
    start = _initial_estimate(rgb, spectra, camera)
    targets, weights = spectra @ np.asarray(camera.response), _to_relative(spectra, camera)

    def unpacked(numbers: np.ndarray) -> Correction:
        matrix, flare, logs = np.split(numbers, [9, 12])
        brightness_power, *powers = np.exp(np.clip(logs, -2, 2)).tolist()
        return start._replace(
            powers=np.array(powers),
            brightness_power=brightness_power,
            matrix=matrix.reshape(3, 3),
            flare=flare,
        )

    def costs(numbers: np.ndarray) -> np.ndarray:
        trial = unpacked(numbers)
        corrected = trial(rgb, trial.shading(board) if board else 1.0)
        errors = np.einsum("pc,pcb->pb", corrected - targets, weights)
        size = np.mean(errors**2, axis=-1, keepdims=True) / _OUTLIER_SCALE**2 + _TINY
        robust = errors * np.sqrt(np.log1p(size) / size)  # Squared, it is Cauchy's loss.
        return np.concatenate([robust.ravel(), _penalties(trial)])

    first = np.r_[start.matrix.ravel(), start.flare, 0, np.log(start.powers)]
    return unpacked(scipy.optimize.least_squares(costs, first, ftol=1e-5, max_nfev=30).x)


def misses(corrected: np.ndarray, spectra: np.ndarray, camera: Camera) -> np.ndarray:
    """Returns the relative change that each spectrum would need to match its corrected RGB."""
    differences = corrected - spectra @ np.asarray(camera.response)
    errors = np.einsum("pc,pcb->pb", differences, _to_relative(spectra, camera))
    return np.sqrt(np.mean(errors**2, axis=-1))


def _penalties(correction: Correction) -> np.ndarray:
    """Returns penalties that pull the fit towards a single power and a matrix."""
    log_powers, flare = np.log(correction.powers), correction.flare
    costs = [
        _BEND_COST * np.diff(log_powers),
        _SLOPE_COST * log_powers,
        [_SATURATION_COST * np.log(correction.brightness_power), _FLARE_COST * flare.mean()],
        _FLARE_TINT_COST * (flare - flare.mean()),
    ]
    return np.concatenate(costs)


def _to_relative(spectra: np.ndarray, camera: Camera) -> np.ndarray:
    """Returns matrices from a change of RGB to the relative change of the blue, green and red.

    An error cannot be relative to the RGB itself, because a channel of sRGB can be 0 or negative.
    """
    grid = np.asarray(camera.wavelengths, float)
    thirds = [np.interp(grid, [455, 540, 610], row) for row in np.eye(3)]
    return np.linalg.pinv(np.einsum("bw,pw,wc->pbc", thirds, spectra, np.asarray(camera.response)))


def _initial_estimate(rgb: np.ndarray, spectra: np.ndarray, camera: Camera) -> Correction:
    """Returns a correction with one power for all segments, and the best matrix for it."""
    response = np.asarray(camera.response, float)
    top, white = float(rgb.max()), response.sum(axis=0)
    targets, levels = spectra @ response, np.abs(rgb).mean(axis=-1) / top
    knots = 3 * np.log(np.linspace(np.cbrt(levels.min() / 5), 1, _SEGMENTS + 1))
    spread = np.std(np.log(np.mean(targets / white, axis=-1))) / (np.std(np.log(levels)) + _TINY)
    powers = np.full(_SEGMENTS, np.clip(spread, 0.3, 3))
    estimate = Correction(top, knots, powers, 1.0, np.eye(3), np.zeros(3), white)

    weights = _to_relative(spectra, camera)
    design = np.einsum("pa,c,pcb->pbac", estimate.linearised(rgb), white, weights).reshape(-1, 9)
    wanted = np.einsum("pc,pcb->pb", targets, weights).ravel()
    return estimate._replace(matrix=np.linalg.lstsq(design, wanted)[0].reshape(3, 3))
