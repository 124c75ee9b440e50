"""ARAD_1K. RGB is simulated, unless `scenario=measured` asks for the official JPEGs.

sissr train --config arad_1k --workdir runs/arad --config.data.source=FOLDER
"""

from ml_collections import ConfigDict

from sissr_jax.methods import trained_as

from .common import base_config, paper_grid, recipe

get_grid = paper_grid


@recipe
def get_config(
    backbone: str = "mst_plus_plus",
    method: str = "sissr",
    scenario: str = "ideal",
    budget: str = "paper",
) -> ConfigDict:
    config = base_config(backbone, method, scenario, budget)
    config.data.name = "arad_1k"
    if scenario == "measured":
        config.camera.name = "fit"
        # The JPEGs are auto-exposed, so a method that takes its scale from the input cannot match
        # the cube's. Such a method is trained and selected with a scale-aligned measure.
        if trained_as(method) not in ("ssr", "ssr_min_max"):
            config.train.update(loss="aligned_mrae", select="aligned_mrae")
    return config.lock()
