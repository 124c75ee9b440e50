"""The fields of a config with their defaults, and each backbone's recipe for each budget."""

from typing import Any

from ml_collections import ConfigDict

from sissr_jax.errors import unknown
from sissr_jax.methods import BASELINES
from sissr_jax.physics.scenarios import SCENARIOS

PAPER_BACKBONES = ("unet", "hscnn_r", "awan", "fmnet")
PAPER_METHODS = ("ssr", "ssr_n", "ssr_n_input", "sissr")

# Batch, patch, rate and loss are the paper's Table 1. It gives a schedule only for FMNet, whose
# 100 epochs are 17,700 steps on NTIRE2020. HSCNN-R, AWAN and MST++ follow their authors' code.
_PAPER: dict[str, dict[str, Any]] = {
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

# The narrowed networks, and the steps that take one to two minutes on two cores.
_CPU: dict[str, tuple[dict[str, Any], int]] = {
    "unet": ({"widths": (16, 24, 32, 32, 32)}, 2500),
    "hscnn_r": ({"width": 24, "blocks": 2}, 2500),
    "awan": ({"width": 16, "blocks": 1, "reduction": 4}, 2500),
    "fmnet": ({"width": 8, "blocks": 1, "kernel_sizes": (1, 3, 5)}, 2500),
    "mst_plus_plus": ({"width": 16, "stages": 1}, 600),
}

_TINY: dict[str, dict[str, Any]] = {
    "unet": {"widths": (8, 8)},
    "hscnn_r": {"width": 8, "blocks": 1},
    "awan": {"width": 4, "blocks": 1},
    "fmnet": {"width": 4, "blocks": 1, "kernel_sizes": (1, 3)},
    "mst_plus_plus": {"width": 4, "stages": 1},
    "root_polynomial": {"degree": 2},
    "sparse_coding": {"atoms": 16, "rounds": 2},
}


def base_config(backbone: str, method: str, scenario: str, budget: str) -> ConfigDict:
    """Returns every field. A backbone of your own gets the UNet's recipe."""
    if method in BASELINES:
        backbone = "none"
    config = ConfigDict(
        {
            "backbone": backbone,
            "method": method,
            "scenario": scenario,
            "budget": budget,
            "seed": 0,
            "options": {},  # Arguments of the backbone, or of a classical method.
            "camera": {"name": "cie1964", "balance": True, "gain": 1.0, "fit_gains": False},
            "sensor": {"bits": 8, "truncate": False, "electrons": 10_000.0, "dark_noise": 5.0},
            "data": {
                "name": "patches",
                "source": "",
                "download": False,
                "white_percentile": 0.0,  # Each cube is divided by it; 0 keeps cubes as stored.
                "pool": 32,  # Training cubes on the device at a time.
                "refresh_every": 50,  # Steps until one is replaced, if there are more.
            },
            "train": {
                "steps": 0,
                "batch": 16,
                "patch": 24,
                "loss": "mrae",
                "select": "mrae",  # The validation measure that picks the best weights.
                "learning_rate": 3e-3,
                "schedule": "cosine",
                "warmup": 0,
                "final_rate": 0.0,
                "weight_decay": 0.0,
                "flip": False,
                "gain_range": 1.0,  # Patches get a gain between its inverse and it.
                "precision": "float32",  # Or bfloat16, for the backbone alone.
                "micro_batch": 0,  # Patches in memory at a time; 0 is the whole batch.
                "pixels": 100_000,  # The sample that a classical method is fitted to.
                "log_every": 100,
                "validate_every": 2000,
                "checkpoint_every": 2000,
            },
            "evaluate": {"floor": 0.0, "noise_seed": 0, "pixels_at_once": 2**19},
        }
    )
    if budget == "paper":
        config.train.update(_PAPER.get(backbone, _PAPER["unet"]))
    elif budget == "cpu":
        options, steps = _CPU.get(backbone, ({}, 2500))
        config.options.update(options)
        config.train.update(steps=steps, warmup=50, flip=True)
        config.train.update(validate_every=500, checkpoint_every=500)
    elif budget == "tiny":
        config.options.update(_TINY.get(method if method in BASELINES else backbone, {}))
        config.train.update(steps=20, batch=4, patch=12, flip=True, pixels=2000)
        config.train.update(log_every=5, validate_every=10, checkpoint_every=10)
    else:
        raise unknown("budget", budget, ("tiny", "cpu", "paper"))
    return config


def paper_grid() -> list[dict[str, Any]]:
    """The paper's Table 2, with both readings of SSR-N, and the classical methods."""
    cells = [{"backbone": b, "method": m} for b in PAPER_BACKBONES for m in PAPER_METHODS]
    cells += [{"method": method} for method in BASELINES]
    return [cell | {"scenario": scenario} for cell in cells for scenario in SCENARIOS]
