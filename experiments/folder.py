"""Training on a folder of your cubes, with your camera's spectral sensitivities.

    sissr train --config folder --workdir runs/mine \\
        --config.data.source=CUBES --config.camera.name=sensitivities.csv
"""

from ml_collections import ConfigDict

from .common import base_config, paper_grid, recipe

get_grid = paper_grid


@recipe
def get_config(
    backbone: str = "unet", method: str = "sissr", scenario: str = "ideal", budget: str = "cpu"
) -> ConfigDict:
    config = base_config(backbone, method, scenario, budget)
    config.data.name = "folder"
    config.evaluate.floor = 1e-3
    if scenario == "measured":
        config.camera.update(name="fit", fit_gains=True)
    else:
        config.data.white_percentile = 99.9
    return config.lock()
