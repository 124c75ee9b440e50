"""Tests on simulated scenes whether a loss on large spectral angles helps a small network."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import sissr_jax


def chord(reference, estimate, power=1):
    """Returns one minus the cosine of the angle between two spectra, raised to a power."""
    cosine = jnp.sum(sissr_jax.normalize(reference) * sissr_jax.normalize(estimate), axis=-1)
    return jnp.abs(1 - cosine) ** power


class Net(nnx.Module):
    reach = 1  # The receptive field radius, in pixels.

    def __init__(self, bands, *, rngs, width=32):
        self.look = nnx.Conv(3, width, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
        self.drop = nnx.Dropout(0.05, rngs=rngs)
        self.head = nnx.Linear(width, bands, rngs=rngs)

    def __call__(self, rgb):
        return nnx.softplus(self.head(self.drop(nnx.relu(self.norm(self.look(rgb))))))


def train_three_seeds(workdir):
    settings = {"backbone": f"{__file__}:Net", "method": "sissr", "options.width": 24}
    settings |= {"train.steps": 300, "train.batch": 8, "train.learning_rate": 0.02}
    losses = ["mrae", f"mrae+1000*{__file__}:chord(power=2)"]
    grid = {"train.loss": losses}
    return sissr_jax.sweep("demo", workdir, settings, grid=grid, seeds=[0, 1, 2])


def sweep_the_gain(run):
    model = sissr_jax.load_model(run, backbone=Net)
    spectra = np.tile(np.linspace(0.2, 0.8, 31, dtype=np.float32), (16, 16, 1))
    rgb = sissr_jax.simulate(jax.random.key(0), spectra, model.camera)
    gains = np.array([0.01, 1, 100])
    gain_sweep = jax.jit(sissr_jax.gain_sweep, static_argnums=0)
    scores = gain_sweep(model.apply, model.variables, rgb, spectra, gains)
    for gain, error in zip(gains, scores["mrae"], strict=True):
        print(f"MRAE at gain {gain:g}: {error:.2f}")


def make_the_table(workdir):
    report = sissr_jax.report(workdir, measures=["mrae", "sam"], baseline="loss=mrae")
    print(report)
    for row in report.rows:
        if row.baseline:
            gap = row.gaps["sam"]
            print(f"The new loss changes SAM by {gap.mean:+.2f} degrees (p = {gap.p:.2g}).")


if __name__ == "__main__":
    runs = train_three_seeds("runs/tutorial")
    sweep_the_gain(runs[-1].folder)
    make_the_table("runs/tutorial")
