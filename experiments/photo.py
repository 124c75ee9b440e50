"""The shipped model. Its card is docs/model.md.

sissr train --config photo --workdir runs/photo --config.data.source=CAVE
"""

from ml_collections import ConfigDict

from . import cave


def get_config(budget: str = "cpu") -> ConfigDict:
    config = cave.get_config("compact", "sissr_plus", "photo", budget)
    config.data.name = "cave_and_patches"
    config.camera.name = "srgb"
    if budget != "tiny":
        config.train.update(steps=8000, batch=32, patch=12, learning_rate=6e-3)
        config.train.update(validate_every=1000, checkpoint_every=1000, log_every=500)
    return config
