"""Simulates an image of a cube, in the paper's three scenarios (Eq. 3) or as an everyday photo."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from sissr_jax.errors import InputError, unknown
from sissr_jax.physics.camera import Camera, project, require_rgb
from sissr_jax.physics.colour import decode_srgb, encode_srgb
from sissr_jax.physics.sensor import add_noise, compress, demosaic, mosaic, quantize

SCENARIOS = ("ideal", "clean", "real")
PHOTO = "photo"
MEASURED = "measured"


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A scenario with its sensor. The defaults are those of the CAVE benchmark.

    Attributes:
        name: `ideal` only projects. `clean` also quantises. `real` takes an RGGB mosaic, adds
            noise, quantises and demosaics. The mosaic is left out unless there are three channels.
            `photo` adds a random mix of noise, the sRGB curve and JPEG compression, and needs three
            channels. `measured` represents the images that come with a data set.
        bits: The depth of the quantisation.
        truncate: Whether the quantisation rounds down, as NTIRE2020 does.
        electrons: The mean count for a signal of 1.
        dark_noise: The standard deviation of the dark noise, in electrons.
    """

    name: str
    bits: int = 8
    truncate: bool = False
    electrons: float = 10_000.0
    dark_noise: float = 5.0

    def __post_init__(self) -> None:
        if self.name not in (*SCENARIOS, PHOTO, MEASURED):
            raise unknown("scenario", self.name, (*SCENARIOS, PHOTO, MEASURED))
        if not (1 <= self.bits <= 24 and self.electrons > 0 and self.dark_noise >= 0):
            raise InputError(
                f"A sensor needs 1 to 24 bits, electrons > 0 and dark_noise >= 0, not {self}."
            )

    @property
    def margin(self) -> int:
        """The pixels to simulate around a patch and then crop, so that it has no border artefacts.

        Demosaicing needs one pixel. The second keeps red at the top left of the mosaic.
        """
        return 2 if self.name == "real" else 0

    def require_channels(self, channels: int) -> None:
        """Raises `InputError` unless the scenario is defined for a camera of that many channels."""
        if self.name == PHOTO:
            require_rgb(channels, "The scenario photo", "Use ideal, clean or real.")


def simulate(
    key: PRNGKeyArray,
    spectra: Real[ArrayLike, "*batch bands"],
    camera: Camera,
    scenario: str | Scenario = "ideal",
) -> Float[Array, "*batch channels"]:
    """Returns the linear image that `camera` records of `spectra`. `real` and `photo` use the key.

    NaN, which marks a missing value in a cube, counts as zero.
    """
    if isinstance(scenario, str):
        scenario = Scenario(scenario)
    if scenario.name == MEASURED:
        raise InputError("Measured images cannot be simulated. Use ideal, clean or real.")
    scenario.require_channels(camera.channels)
    rgb = project(jnp.where(jnp.isnan(spectra), 0, spectra), camera.response)
    if scenario.name == "ideal":
        return rgb
    if scenario.name == "clean":
        return quantize(rgb, scenario.bits, truncate=scenario.truncate)
    if scenario.name == PHOTO:
        return _photo(key, rgb, scenario)
    is_bayer = camera.channels == 3
    raw = add_noise(key, mosaic(rgb) if is_bayer else rgb, scenario.electrons, scenario.dark_noise)
    raw = quantize(raw, scenario.bits, truncate=scenario.truncate)
    return demosaic(raw) if is_bayer else raw


def _photo(key: PRNGKeyArray, rgb: Array, scenario: Scenario) -> Array:
    """Leaves 40% of images ideal. The others get noise and the sRGB curve, and most also get JPEG.

    The noise is normal, as for a sensor with between a third and ten times the electrons.
    """
    if rgb.ndim > 3:  # Each image has its own draw.
        keys = jax.random.split(key, len(rgb))
        return jax.vmap(lambda subkey, image: _photo(subkey, image, scenario))(keys, rgb)
    choice_key, noise_key = jax.random.split(key)
    kind, exposure, quality = jax.random.uniform(choice_key, (3,))
    electrons = scenario.electrons * 30**exposure / 3
    deviation = jnp.sqrt(jnp.maximum(rgb, 0) * electrons + scenario.dark_noise**2) / electrons
    noisy = rgb + deviation * jax.random.normal(noise_key, rgb.shape)
    stored = quantize(encode_srgb(noisy), scenario.bits, truncate=scenario.truncate)
    stored = jnp.where(kind < 0.6, stored, compress(stored, 75 + 23 * quality))
    return jnp.where(kind < 0.4, rgb, decode_srgb(stored))
