"""Trains the built-in model `photo`, or fine-tunes it on your reflectances. See docs/model.md.

    sissr train --config photo --workdir runs/leaves --config.data.source=leaves.csv

If the source is a table of spectra or a folder of tables, the built-in weights are fine-tuned. If
it is a folder with `reflectances/train` and `reflectances/validation`, new weights are trained.
"""

from ml_collections import ConfigDict

from sissr_jax.config import Config
from sissr_jax.data.surfaces import LIBRARY_WEIGHTS, SURFACES, is_library
from sissr_jax.errors import unknown

from .common import recipe


@recipe
def get_config(budget: str = "cpu", data_source: str = "") -> ConfigDict:
    if budget not in ("tiny", "cpu", "paper"):
        raise unknown("budget", budget, ("tiny", "cpu", "paper"))
    config = ConfigDict(Config("none", "surface", "ideal", budget).nested())
    config.camera.name = "srgb"
    config.data.name = SURFACES
    config.evaluate.floor = 1e-3
    config.train.update(loss="mrae+0.1*interval", batch=128, patch=1)
    config.train.update(optimizer="adamw(b2=0.99)", weight_decay=0.1, clip=100.0)
    if is_library(data_source):
        config.data.weights = LIBRARY_WEIGHTS
        config.train.update(steps=8000, warmup=240, learning_rate=5e-3)
        config.train.update(log_every=500, validate_every=8000, checkpoint_every=2000)
    else:
        # Generic reflectances stay in the mix, so that colours outside the table do not get worse.
        config.data.weights = "rawtoaces*0.35,cie224*0.35"
        config.train.update(init_from="photo", steps=200, warmup=10, learning_rate=1e-3)
        config.train.update(log_every=50, validate_every=200, checkpoint_every=200)
    if budget == "tiny":
        config.train.update(steps=20, warmup=2, log_every=5, validate_every=10, checkpoint_every=10)
    return config.lock()
