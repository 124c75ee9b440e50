"""The colorimetric measures: three CIELAB differences and the distance in proLab."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.measures.base import Conditions, Measure, Spectra, Terms, known_signals
from sissr_jax.physics.camera import project
from sissr_jax.physics.colour import Colours, xyz_to_lab, xyz_to_prolab
from sissr_jax.physics.scale import safe_sqrt

Distances = Float[Array, "*batch"]


def euclidean(reference: Colours, estimate: Colours) -> Distances:
    """Returns the Euclidean distance between colours, which in CIELAB is dE76."""
    return safe_sqrt(jnp.sum((estimate - reference) ** 2, axis=-1))


def cie94(reference: Colours, estimate: Colours) -> Distances:
    """CIE94 between CIELAB colours, with the graphic-arts constants."""
    chroma = _chroma(reference[..., 1], reference[..., 2])
    d_lightness, d_a, d_b = jnp.unstack(estimate - reference, axis=-1)
    d_chroma = _chroma(estimate[..., 1], estimate[..., 2]) - chroma
    return safe_sqrt(
        d_lightness**2
        + (d_chroma / (1 + 0.045 * chroma)) ** 2
        + (d_a**2 + d_b**2 - d_chroma**2) / (1 + 0.015 * chroma) ** 2
    )


def ciede2000(reference: Colours, estimate: Colours) -> Distances:
    """CIEDE2000 between CIELAB colours, with kL = kC = kH = 1."""
    (l1, a1, b1), (l2, a2, b2) = jnp.unstack(reference, axis=-1), jnp.unstack(estimate, axis=-1)
    stretch = 1.5 - 0.5 * _vividness((_chroma(a1, b1) + _chroma(a2, b2)) / 2)
    (c1, h1), (c2, h2) = _chroma_and_hue(stretch * a1, b1), _chroma_and_hue(stretch * a2, b2)

    # Take the shorter arc. For a grey the mean hue is arbitrary, but it then multiplies a zero.
    hue_change = h2 - h1
    hue_change = jnp.where(
        jnp.abs(hue_change) > 180, hue_change - 360 * jnp.sign(hue_change), hue_change
    )
    hue, chroma, off_middle = (h1 + hue_change / 2) % 360, (c1 + c2) / 2, ((l1 + l2) / 2 - 50) ** 2

    hue_weight = (
        1
        - 0.17 * _cos(hue - 30)
        + 0.24 * _cos(2 * hue)
        + 0.32 * _cos(3 * hue + 6)
        - 0.20 * _cos(4 * hue - 63)
    )
    d_lightness = (l2 - l1) / (1 + 0.015 * off_middle / jnp.sqrt(20 + off_middle))
    d_chroma = (c2 - c1) / (1 + 0.045 * chroma)
    d_hue = 2 * safe_sqrt(c1 * c2) * _sin(hue_change / 2) / (1 + 0.015 * chroma * hue_weight)
    rotation = -2 * _vividness(chroma) * _sin(60 * jnp.exp(-(((hue - 275) / 25) ** 2)))
    return safe_sqrt(d_lightness**2 + d_chroma**2 + d_hue**2 + rotation * d_chroma * d_hue)


def _chroma(a: Array, b: Array) -> Array:
    return safe_sqrt(a**2 + b**2)


def _chroma_and_hue(a: Array, b: Array) -> tuple[Array, Array]:
    chroma = _chroma(a, b)
    return chroma, jnp.degrees(jnp.arctan2(b, jnp.where(chroma == 0, 1, a))) % 360


def _vividness(chroma: Array) -> Array:
    return safe_sqrt(1 - 1 / (1 + (chroma / 25) ** 7))


def _cos(degrees: Array) -> Array:
    return jnp.cos(jnp.radians(degrees))


def _sin(degrees: Array) -> Array:
    return jnp.sin(jnp.radians(degrees))


def _colorimetric(
    label: str, unit: str, to_space: Callable[..., Array], distance: Callable[[Array, Array], Array]
) -> Measure:
    def terms(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
        assert conditions.xyz_weights is not None
        weights = jnp.asarray(conditions.xyz_weights)
        white = jnp.sum(weights, axis=0) if conditions.white is None else conditions.white
        xyz, known = known_signals(reference, weights)
        colours = (to_space(x / conditions.peak, white) for x in (xyz, project(estimate, weights)))
        return Terms(distance(*colours)[..., None], known)

    return Measure(label, "colorimetric", unit, terms, needs=("illuminant", "white point"))


de76 = _colorimetric("dE76", "CIELAB", xyz_to_lab, euclidean)
de94 = _colorimetric("dE94", "CIELAB", xyz_to_lab, cie94)
de00 = _colorimetric("dE00", "CIELAB", xyz_to_lab, ciede2000)
prolab = _colorimetric("proLab", "proLab", xyz_to_prolab, euclidean)
