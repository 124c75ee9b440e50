"""The training settings of each backbone under each budget, which the configs share."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from ml_collections import ConfigDict

from sissr_jax.config import Config, Plain
from sissr_jax.errors import unknown
from sissr_jax.methods import CLASSICAL
from sissr_jax.physics.scenarios import SCENARIOS

Choices = ParamSpec("Choices")
PAPER_BACKBONES = ("unet", "hscnn_r", "awan", "fmnet")
PAPER_METHODS = ("ssr", "ssr_n", "ssr_n_input", "sissr")

# Batch size, patch size, learning rate and loss follow the paper's Table 1. It gives a schedule
# only for FMNet, whose 100 epochs are 17,700 steps on NTIRE2020. HSCNN-R, AWAN and MST++ follow
# their authors' code.
_PAPER: dict[str, Plain] = {
    "unet": {"batch": 10, "patch": 32, "learning_rate": 1e-3, "steps": 300_000},
    "hscnn_r": {"batch": 64, "patch": 50, "learning_rate": 2e-4, "steps": 968_000}
    | {"schedule": "polynomial"},
    "awan": {"batch": 16, "patch": 64, "learning_rate": 1e-4, "steps": 300_000}
    | {"schedule": "polynomial"},
    "fmnet": {"batch": 128, "patch": 64, "learning_rate": 1e-4, "steps": 17_700}
    | {"schedule": "halving", "loss": "l1", "weight_decay": 1e-6},
    "mst_plus_plus": {"batch": 20, "patch": 128, "learning_rate": 4e-4, "steps": 300_000}
    | {"final_rate": 1e-6, "flip": True},
}

# Narrower networks, with numbers of steps that take one to two minutes on two cores.
_CPU: dict[str, tuple[Plain, int]] = {
    "unet": ({"widths": (16, 24, 32, 32, 32)}, 2500),
    "hscnn_r": ({"width": 24, "blocks": 2}, 2500),
    "awan": ({"width": 16, "blocks": 1, "reduction": 4}, 2500),
    "fmnet": ({"width": 8, "blocks": 1, "kernel_sizes": (1, 3, 5)}, 2500),
    "mst_plus_plus": ({"width": 16, "stages": 1}, 600),
}

_TINY: dict[str, Plain] = {
    "unet": {"widths": (8, 8)},
    "hscnn_r": {"width": 8, "blocks": 1},
    "awan": {"width": 4, "blocks": 1},
    "fmnet": {"width": 4, "blocks": 1, "kernel_sizes": (1, 3)},
    "mst_plus_plus": {"width": 4, "stages": 1},
    "root_polynomial": {"degree": 2},
    "sparse_coding": {"atoms": 16, "rounds": 2},
}


def recipe(get_config: Callable[Choices, ConfigDict]) -> Callable[Choices, ConfigDict]:
    """Decorates a `get_config` to record its name and arguments in the field `loaded_as`.

    The arguments determine other fields, so `parse_config` checks that none is changed afterwards.
    """

    @functools.wraps(get_config)
    def noted(*args: Choices.args, **kwargs: Choices.kwargs) -> ConfigDict:
        config = get_config(*args, **kwargs)
        given = inspect.signature(get_config).bind(*args, **kwargs)
        given.apply_defaults()
        with config.unlocked():
            config.loaded_as = {"name": get_config.__module__.rpartition(".")[2], **given.arguments}
        return config

    return noted


def base_config(backbone: str, method: str, scenario: str, budget: str) -> ConfigDict:
    """Returns a config with every field set. A custom backbone gets the UNet's settings."""
    if method in CLASSICAL:
        backbone = "none"
    config = ConfigDict(Config(backbone, method, scenario, budget).nested())
    config.camera.mix = method == "sissr_any"
    if budget == "paper":
        config.train.update(_PAPER.get(backbone, _PAPER["unet"]))
    elif budget == "cpu":
        options, steps = _CPU.get(backbone, ({}, 2500))
        config.options.update(options)
        config.train.update(steps=steps, warmup=50, flip=True)
        config.train.update(validate_every=500, checkpoint_every=500)
    elif budget == "tiny":
        config.options.update(_TINY.get(method if method in CLASSICAL else backbone, {}))
        config.train.update(steps=20, batch=4, patch=12, flip=True, pixels=2000)
        config.train.update(log_every=5, validate_every=10, checkpoint_every=10)
    else:
        raise unknown("budget", budget, ("tiny", "cpu", "paper"))
    return config


def paper_grid() -> list[Plain]:
    """Returns the paper's Table 2 as a grid, with both forms of SSR-N and the classical methods."""
    cells = [{"backbone": b, "method": m} for b in PAPER_BACKBONES for m in PAPER_METHODS]
    cells += [{"method": method} for method in CLASSICAL]
    return [cell | {"scenario": scenario} for cell in cells for scenario in SCENARIOS]
