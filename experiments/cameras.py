"""One network for many cameras, against specialists, on the CAVE benchmark. See docs/cameras.md.

    sissr sweep --config cameras:tables=SENSITIVITIES --seeds 0,1,2 --workdir runs/cameras \\
        --config.data.source=CAVE
    sissr report runs/cameras --camera SENSITIVITIES/test.csv --camera cie1964

`tables` is a folder with two tables of cameras, `train.csv` and `test.csv`.
"""

from pathlib import Path

from ml_collections import ConfigDict

from sissr_jax.config import Plain

from . import cave
from .common import recipe

SPECIALISTS = ("Nikon D90", "iPhone 11", "Point Grey Grasshopper 50S5C", "cie1964")


@recipe
def get_config(
    backbone: str = "hscnn_r",
    method: str = "sissr_any",
    scenario: str = "real",
    budget: str = "cpu",
    tables: str = ".",
    specialist: str = "",
) -> ConfigDict:
    config = cave.get_config(backbone, method, scenario, budget)
    config.data.white_camera = "cie1964"
    if not specialist:
        config.camera.name = str(Path(tables, "train.csv"))
    elif specialist != "cie1964":
        config.camera.name = f"{Path(tables, 'test.csv')}:{specialist}"
    return config


def get_grid() -> list[Plain]:
    cells = [{"method": "ssr"}, {"method": "sissr_any"}]
    cells += [{"method": "sissr_plus", "specialist": name} for name in SPECIALISTS]
    return [cell | {"scenario": scenario} for scenario in ("real", "ideal") for cell in cells]
