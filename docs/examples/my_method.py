import jax.numpy as jnp

import sissr_jax


@sissr_jax.methods.wrapper(reach=0)
def log_sissr(backbone, camera):
    """SISSR with a backbone that maps log chromaticity to log spectra."""

    def apply(variables, rgb):
        chromaticity = jnp.maximum(sissr_jax.normalize(rgb), 0.01)
        shapes = jnp.exp(backbone(variables, jnp.log(chromaticity)))
        return sissr_jax.propagate_scale(shapes, rgb, camera.response)

    return apply
