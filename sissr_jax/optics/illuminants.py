"""Loads an illuminant by name, by temperature or from a file, and applies it to an observer."""

import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from sissr_jax import colour_tables
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.tables import parse_each, read_tables, split_choice
from sissr_jax.files.tables.spectra import as_written
from sissr_jax.files.tables.spectra_block import read_block
from sissr_jax.measures import Conditions
from sissr_jax.physics.bands import SAME_BAND_NM, VISIBLE, band_means, covered, share_out, widths
from sissr_jax.physics.camera import Camera, as_float, is_concrete
from sissr_jax.physics.colour import xyz_weights
from sissr_jax.physics.lighting import adapt_if_srgb, sample_at_centres
from sissr_jax.physics.standards import planck

logger = logging.getLogger(__name__)

SEEN = np.arange(380.0, 781.0)
"""The wavelengths that contribute to colour, in nm."""

_CORE = np.array([410.0, 690.0])  # An illuminant's table must cover at least this range.
_SMOOTH = re.compile(r"[ABCE]|I?D\d\d")
_PHOTON_FLUX = re.compile(r"\bphotons?\b|mol\b.*nm", re.IGNORECASE)
_KELVIN = re.compile(r"(\d+\.?\d*) ?k?", re.IGNORECASE)


class Illuminant(NamedTuple):
    """Relative power on ascending wavelengths. `smooth` marks CIE illuminants without spikes."""

    wavelengths: np.ndarray
    power: np.ndarray
    smooth: bool = False


def load_light(
    name: str | float | os.PathLike[str] = "D65", wavelengths: ArrayLike = VISIBLE
) -> np.ndarray:
    """Returns an illuminant's power integrated over each band, per nm and scaled to a mean of 1.

    Args:
        name: A CIE name in any letter case. Or a temperature such as `3200` or `3200K`: a black
            body below 5000 K, and CIE daylight from there. Or a table of spectra, as `FILE`, or as
            `FILE:NAME` or `FILE:NUMBER` for one of several.
        wavelengths: The band centres in nm. An illuminant is constant beyond its table.
    """
    grid = np.asarray(wavelengths, float)
    light = read_illuminant(name, grid)
    warn_if_extended(name, light, grid)
    power = band_means(light.power, light.wavelengths, grid)
    if not power.mean() > 0:
        raise InputError(f"The illuminant {name} has no power in these bands. Use another.")
    return power / power.mean()


def load_conditions(
    wavelengths: ArrayLike = VISIBLE,
    *,
    light: str | float | os.PathLike[str] = "D65",
    viewer: str = "cie1931",
) -> Conditions:
    """Returns the conditions that the 15 measures need to compare reflectances.

    `light` is a CIE name, a temperature in kelvin or a file. `viewer` names the observer, which is
    also BPMRAE's camera. Bands outside 380-780 nm do not contribute to colour.
    """
    grid = np.asarray(wavelengths, float)
    seen = np.clip(grid, SEEN[0], SEEN[-1])
    inside = seen == grid
    if np.count_nonzero(inside) < 3:
        return Conditions()
    source = read_illuminant(light, grid)
    warn_if_extended(light, source, grid[inside])
    if source.smooth and np.diff(np.sort(grid[inside])).max() <= 10 + SAME_BAND_NM:
        # Published colour differences read these tables at the band centres.
        power = np.interp(seen, source.wavelengths, source.power)
        weights = xyz_weights(colour_tables.observer(viewer, seen), power, widths(grid) * inside)
    else:
        weights = xyz_weights(integrated_weights(source, viewer, grid), np.ones(len(grid)))
    return Conditions(response=weights, xyz_weights=weights)


def response_under(
    camera: Camera, light: str | os.PathLike[str] | jax.typing.ArrayLike | list
) -> jax.Array:
    """Returns the response of `camera.under(light)`."""
    response, bands = as_float(camera.response), camera.wavelengths
    if isinstance(light, str | os.PathLike) or np.ndim(light) == 0:
        name = str(light)
        power = as_float(load_light(name, np.asarray(bands, float)))
    else:
        name, power = None, as_float(jnp.asarray(light))
        _check_power(power, len(response))
    lit = response * power[:, None]
    # sRGB has negative lobes and a sensor has none, so a sensor needs no colour tables.
    if camera.channels == 3 and (not is_concrete(camera.response) or np.min(camera.response) < 0):
        xyz = _band_xyz("E", bands) * power[:, None] if name is None else _band_xyz(name, bands)
        lit = adapt_if_srgb(lit, response, xyz, _band_xyz("D65", bands))
    white = lit.sum(axis=0)
    if is_concrete(white) and not (white > 0).all():
        raise InputError("A camera channel has no signal under this illuminant. Use another.")
    return lit / white


def weighted_observer(light: Illuminant, viewer: str) -> np.ndarray:
    """Returns the XYZ of each nm of `SEEN`, with Y = 1 for a perfect white."""
    power = band_means(light.power, light.wavelengths, SEEN)
    xyz = colour_tables.observer(viewer, SEEN) * power[:, None]
    if not xyz[:, 1].sum() > 0:
        raise InputError("The illuminant has no power at 380-780 nm. Use a visible one.")
    return xyz / xyz[:, 1].sum()


def integrated_weights(light: Illuminant, viewer: str, grid: np.ndarray) -> np.ndarray:
    """Returns the XYZ of each band. They sum to the illuminant's white point on any grid."""
    inside, weights = covered(SEEN, grid), np.zeros((len(grid), 3))
    if inside.any():
        weights[inside] = share_out(weighted_observer(light, viewer), SEEN, grid[inside])
    return weights


def read_illuminant(name: str | float | os.PathLike[str], grid: np.ndarray) -> Illuminant:
    """Returns an illuminant on its original wavelengths, if they cover enough of these bands."""
    light = _find(str(name).strip())
    if not covered(light.wavelengths, grid[covered(_CORE, grid)]).all():
        first, last = light.wavelengths[[0, -1]]
        raise InputError(
            f"The illuminant {name} covers only {first:g}-{last:g} nm. Extend its table to cover "
            f"at least {_CORE[0]:g}-{_CORE[1]:g} nm."
        )
    return light


def warn_if_extended(name: object, light: Illuminant, grid: np.ndarray) -> None:
    """Warns if an illuminant has no data for some of these bands."""
    if not covered(light.wavelengths, grid).all():
        message = "The illuminant %s covers only %g-%g nm, and is taken as constant beyond that."
        logger.warning(message, name, *light.wavelengths[[0, -1]])


def _check_power(power: jax.Array, bands: int) -> None:
    if power.shape != (bands,):
        raise InputError(f"The illuminant has shape {power.shape}. Pass one of shape ({bands},).")
    if is_concrete(power) and not (jnp.isfinite(power) & (power >= 0)).all():
        raise InputError("The illuminant has a negative or non-finite power. Fix those values.")


def _band_xyz(name: str, wavelengths: jax.typing.ArrayLike) -> jax.Array:
    """Returns the XYZ of each band. For a smooth illuminant, the wavelengths may be traced."""
    grid = np.asarray(wavelengths, float) if is_concrete(wavelengths) else SEEN
    light = read_illuminant(name, grid)
    if light.smooth:
        return sample_at_centres(SEEN, weighted_observer(light, "cie1931"), wavelengths)
    return as_float(integrated_weights(light, "cie1931", grid))


def _find(name: str) -> Illuminant:
    if not name:
        raise InputError("The illuminant's name is empty. Pass one such as D65, 3200K or a file.")
    if kelvin := _KELVIN.fullmatch(name):
        return _of_temperature(float(kelvin[1]))
    tables = colour_tables.illuminants()
    standard = {key.lower(): key for key in tables if covered(tables[key][0], _CORE).all()}
    spelled = re.sub(r"^f(?=\d)", "fl", name.lower())  # FL2 was long called F2.
    if spelled in standard:
        return Illuminant(*tables[standard[spelled]], bool(_SMOOTH.fullmatch(standard[spelled])))
    path, choice = split_choice(name)
    if path.exists() or path.suffix[1:2].isalpha():
        return _from_file(path, choice)
    raise unknown("illuminant", name, [*standard.values(), "a temperature like 3200K", "or a file"])


def _of_temperature(kelvin: float) -> Illuminant:
    if not 1000 <= kelvin <= 25_000:
        raise InputError(f"An illuminant of {kelvin:g} K is out of range. Use 1000 to 25000 K.")
    if kelvin >= 5000:
        return Illuminant(*colour_tables.daylight(kelvin))
    nm = np.arange(200.0, 15_001.0)
    return Illuminant(nm, planck(nm, kelvin))


def _from_file(path: Path, choice: str) -> Illuminant:
    """Reads one illuminant, chosen by its name, its sheet's name or its number in the file."""
    blocks = parse_each(read_tables(path), read_block)
    lights = [
        (name, sheet, _as_power(name, spectra.wavelengths, power))
        for sheet, spectra in zip(blocks, map(as_written, blocks.values()), strict=True)
        for name, power in zip(spectra.names, spectra.values, strict=True)
    ]
    named = [light for name, _, light in lights if name.lower() == choice.lower()]
    numbered = [light for number, (*_, light) in enumerate(lights, 1) if str(number) == choice]
    on_sheet = [light for _, sheet, light in lights if sheet == choice]
    chosen = (named or numbered or on_sheet) if choice else [light for *_, light in lights]
    if len(chosen) != 1:
        problem = f"{len(chosen)} spectra named {choice!r}" if choice else f"{len(lights)} spectra"
        raise InputError(
            f"{path} has {problem}. Choose the illuminant by name or by number, from 1 to "
            f"{len(lights)}, as in '{path}:{lights[0][0] or 1}'."
        )
    return chosen[0]


def _as_power(name: str, nm: np.ndarray, values: np.ndarray) -> Illuminant:
    """Converts a spectrum to power if its header says that it is a photon flux."""
    return Illuminant(nm, values / nm if _PHOTON_FLUX.search(name) else values)
