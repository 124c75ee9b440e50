"""A custom training loop: `pmap` over four devices, then `vmap` over gains."""

import functools

import jax
import jax.numpy as jnp
import optax

import sissr_jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)  # Remove both lines to use real devices.

camera = sissr_jax.load_camera("cie1964")
network = sissr_jax.backbones.UNet(widths=(8, 8))
loss = sissr_jax.losses.get("mrae+0.1*sam")
optimizer = optax.adam(1e-2)

# Simulated cubes with smooth spectra: (devices, batch, height, width, bands).
key = jax.random.key(0)
slopes = jax.random.normal(key, (jax.device_count(), 2, 1, 1, 1))
cubes = 0.3 * jnp.exp(slopes * jnp.linspace(-0.4, 0.4, 31)) * jnp.ones((12, 12, 1))


def reconstruct(variables, rgb):  # The same as sissr_jax.methods.sissr(network.apply, camera).
    shapes = network.apply(variables, sissr_jax.normalize(rgb))
    return sissr_jax.propagate_scale(shapes, rgb, camera.response)


@functools.partial(jax.pmap, axis_name="devices", in_axes=(None, None, 0, 0), out_axes=None)
def step(variables, state, key, spectra):
    rgb = sissr_jax.simulate(key, spectra, camera, "real")
    value, gradient = jax.value_and_grad(lambda v: loss(spectra, reconstruct(v, rgb)))(variables)
    value, gradient = jax.lax.pmean((value, gradient), "devices")
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(variables, updates), state, value


variables = jax.jit(network.init)(key, jnp.zeros((12, 12, 3)))
state = optimizer.init(variables)
for index in range(51):
    keys = jax.random.split(jax.random.fold_in(key, index), jax.device_count())
    variables, state, value = step(variables, state, keys, cubes)
    if index % 50 == 0:
        print(f"loss at step {index} on {jax.device_count()} devices: {value:.2f}")


@jax.jit
@jax.vmap
def error_at(gain):
    spectra = gain * cubes[0, 0]
    rgb = sissr_jax.project(spectra, camera.response)
    return sissr_jax.measures.mrae(spectra, reconstruct(variables, rgb))


gains = jnp.array([1e-6, 0.1, 1, 10, 1e6])
for gain, error in zip(gains, error_at(gains), strict=True):
    print(f"MRAE at gain {gain:g}: {error:.2f}")
