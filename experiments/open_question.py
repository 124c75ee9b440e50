"""The paper's open question: does a scale-invariant loss, or gain augmentation, make SSR invariant?

    sissr sweep --config open_question --workdir runs/question --config.data.source=CAVE

A scale-invariant loss leaves the output's scale untrained, so those runs select their weights by
SAM. Each run is also scored as `ssr_n`.
"""

from sissr_jax.config import Plain

from .cave import get_config as get_config


def get_grid() -> list[Plain]:
    losses = ("sam", "sid", "shape_derivative", "sam+300*shape_derivative")
    variants: list[Plain] = [{"train.loss": x, "train.select": "sam"} for x in losses]
    variants += [{}, {"train.gain_range": 10.0}]
    grid = [{"method": method} | variant for variant in variants for method in ("ssr", "ssr_n")]
    return [*grid, {"method": "sissr"}]
