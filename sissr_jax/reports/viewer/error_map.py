"""The error of a cube against its reference, in a form that the page can add up over a region."""

import jax
import jax.numpy as jnp
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube, Rows
from sissr_jax.measures import mrae
from sissr_jax.physics.bands import describe, same_bands


def error_sums(cube: Cube, reference: Cube) -> Cube:
    """Returns two values a pixel: the sum of MRAE's terms and their number."""
    _check_match(cube, reference)

    def read(rows: slice) -> np.ndarray:
        pairs = zip(reference.blocks(rows), cube.blocks(rows), strict=True)
        return np.concatenate([_sums(np.float32(x), np.float32(y)) for (_, x), (_, y) in pairs])

    return Cube(Rows((*cube.data.shape[:2], 2), np.dtype(np.float32), read))


@jax.jit
def _sums(reference: jax.Array, estimate: jax.Array) -> jax.Array:
    """Leaves out what the estimate lacks, so that one missing band does not blank the map."""
    known = jnp.isfinite(estimate)
    terms = mrae.unreduced(jnp.where(known, reference, jnp.nan), jnp.where(known, estimate, 0))
    return jnp.stack(terms.sums(axis=-1), axis=-1)


def _check_match(cube: Cube, reference: Cube) -> None:
    if cube.data.shape != reference.data.shape:
        raise InputError(
            f"The cube has shape {cube.data.shape} and the reference {reference.data.shape}. "
            "They must be equal; `sissr convert --resample` changes the bands."
        )
    grids = [c.wavelengths for c in (cube, reference) if c.wavelengths is not None]
    if len(grids) == 2 and not same_bands(*grids):
        raise InputError(
            f"The wavelengths differ: {describe(grids[0])} against {describe(grids[1])}. "
            "Match them with `sissr convert --resample`."
        )
