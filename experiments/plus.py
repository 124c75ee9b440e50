"""`sissr_plus` against `ssr` on the CAVE benchmark.

sissr sweep --config plus --seeds 0,1,2 --workdir runs/plus --config.data.source=CAVE
"""

from sissr_jax.config import Plain
from sissr_jax.physics.scenarios import SCENARIOS

from .cave import get_config as get_config


def get_grid() -> list[Plain]:
    return [
        {"backbone": backbone, "method": method, "scenario": scenario}
        for backbone in ("unet", "hscnn_r")
        for method in ("ssr", "sissr_plus")
        for scenario in SCENARIOS
    ]
