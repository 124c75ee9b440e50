"""The 15 spectral similarity measures of Agarla et al. (2021), in their five groups.

Each is a `Measure`: `sam(reference, estimate)` gives one value an image, `sam.map` one a pixel
and `sam.loss` one a batch.
"""

from collections.abc import Sequence

from jaxtyping import Array

from sissr_jax.measures.aligned import aligned
from sissr_jax.measures.angular import appsa, mange, sam
from sissr_jax.measures.base import DEFAULT, Conditions, Input, Measure
from sissr_jax.measures.colorimetric import de00, de76, de94, prolab
from sissr_jax.measures.divergence import msid
from sissr_jax.measures.mean_error import bpmrae, mrae, mse, psnr, rmse
from sissr_jax.measures.similarity import gfc, mssim
from sissr_jax.registry import lookup

MEASURES = {
    measure.label.lower(): measure
    for group in (
        (mse, rmse, mrae, bpmrae, psnr),
        (gfc, mssim),
        (sam, mange, appsa),
        (de76, de94, de00, prolab),
        (msid,),
    )
    for measure in group
}
ALIGNED = {f"aligned_{name}": aligned(MEASURES[name]) for name in ("mrae", "rmse", "psnr")}
USUAL = ("mrae", "rmse", "sam")
"""The three that Stiebel and Merhof (2020) report."""

USUAL_ALIGNED = ("aligned_mrae", "aligned_rmse")


def get(name: str) -> Measure:
    """Returns the measure of that name."""
    return lookup("measure", name, MEASURES | ALIGNED)


def score(
    reference: Input,
    estimate: Input,
    names: Sequence[str] = USUAL,
    conditions: Conditions = DEFAULT,
) -> dict[str, Array]:
    """Returns the named measures, each with one value an image."""
    return {name: get(name)(reference, estimate, conditions) for name in names}
