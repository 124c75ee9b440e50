"""What scores say about how they were taken."""

import logging

import numpy as np

from sissr_jax.config import Config
from sissr_jax.config_files import Settings
from sissr_jax.data.sets import Split
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.models import Model
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera

logger = logging.getLogger(__name__)

_AWAN_CAVEAT = (
    "AWAN saw the whole image here, and the MST++ toolbox first crops its input by 118 pixels at "
    "each side. So these scores can differ from the toolbox's table."
)


def setup_facts(
    model: Model, config: Config, settings: Settings, given: Camera | None
) -> dict[str, object]:
    """Returns the method, data, camera and protocol, and any caveats."""
    has_name = model.run or "camera.name" in settings  # A model file keeps only the sensitivities.
    camera = "as given" if given else config.camera.name if has_name else "the model's"
    caveats = list(model.caveats)
    if config.evaluate.protocol == "ntire2022" and config.backbone == "awan":
        caveats.append(_AWAN_CAVEAT)
        logger.warning(_AWAN_CAVEAT)
    facts: dict[str, object] = {"method": config.method, "scenario": config.scenario}
    facts |= {"data": config.data.name, "camera": camera, "step": model.step}
    facts["precision"] = model.precision
    return facts | {"protocol": config.evaluate.protocol, "caveats": caveats}


def scale_facts(experiment: Experiment, scenes: Split) -> dict[str, object]:
    """Returns the scale and the bands. `compare` has the peak and floor in each source's units."""
    percentile, conditions = scenes.white_percentile, experiment.setup.conditions
    exposed = f"each cube divided by percentile {percentile:g} of its pixels' largest RGB channel"
    peak, floor = float(conditions.peak), float(conditions.floor)  # type: ignore[arg-type]
    whites = {name: float(scenes.white(i)) for i, name in enumerate(scenes.names)}
    return {
        "scale": exposed if percentile else "cubes as stored",
        "peak": peak,
        "floor": floor,
        "compare": {name: {"peak": peak * x, "floor": floor * x} for name, x in whites.items()},
        "wavelengths": np.asarray(experiment.camera.wavelengths)[experiment.shared_bands].tolist(),
        "on_shared_bands": not same_bands(
            scenes.builder.wavelengths, experiment.camera.wavelengths
        ),
    }
