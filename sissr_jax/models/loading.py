"""Opens a model from a run, a model file or the package."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import numpy as np

from sissr_jax.backbones.precision import check_precision
from sissr_jax.config import Config
from sissr_jax.errors import InputError
from sissr_jax.methods import (
    STANDALONE,
    WRAPPERS,
    Consistent,
    Method,
    Network,
    SelfEnsemble,
    Wrapper,
    assemble,
    trained_as,
)
from sissr_jax.methods.network import require_fit
from sissr_jax.models.model import Model
from sissr_jax.registry import digest_like, names_code
from sissr_jax.runs.code_copies import has_copy, how_to_trust, stored_text
from sissr_jax.runs.model_files import ModelFile, from_run, read_model
from sissr_jax.runs.run import Run

logger = logging.getLogger(__name__)
PRETRAINED = {"photo": Path(__file__).with_name("photo.npz")}
_PASSED_ON = ("run", "step", "encoding", "quantity", "notice", "provenance", "several_cameras")


def load_model(
    run: str | os.PathLike[str] | None = None,
    *,
    checkpoint: str = "best",
    method: str | Wrapper | None = None,
    backbone: str | Callable[..., object] | None = None,
    stored_code: bool = False,
    consistent: bool | None = None,
    self_ensemble: bool = False,
    precision: str = "float32",
) -> Model:
    """Opens a model. It needs no training data, and by default runs no code that the model names.

    Args:
        run: A run's folder, or a model file. By default, the pretrained model, `photo`.
        checkpoint: Which of a run's checkpoints to use: `best` on validation, or `last`.
        method: Another wrapper for the same weights, such as `ssr_n`, or a custom function.
        backbone: The module class, if the model was trained with a custom backbone.
        stored_code: Whether to execute a run's own copy of any custom code that is not passed.
        consistent: Whether to apply the consistency projection. By default, as exported.
        self_ensemble: Whether to average over the eight flips and rotations of an image.
        precision: `tf32` or `bfloat16` run the backbone faster on an accelerator, at a cost in
            invariance. A method without a backbone always computes in `float32`.
    """
    check_precision(precision)
    stored = open_model(run, checkpoint)
    if stored_code:
        backbone = backbone or stored_copy(stored.run, stored.config, "backbone")
        method = method or stored_copy(stored.run, stored.config, "method")
    given = {"backbone": backbone, "method": method}
    config = _config(stored, given, run)
    # A built-in function counts as its name, which for old weights may mean an earlier function.
    wrap = None if isinstance(method, str) or config.method in WRAPPERS else method
    module = None if isinstance(backbone, str) else backbone
    bands, channels = np.shape(stored.camera.response)
    built: Method = assemble(config, bands, wrap, module, channels)
    caveats = stored.caveats + _edits(stored, given)
    may_differ = module or config.backbone != stored.config.backbone or names_code(config.backbone)
    if isinstance(built, Network) and may_differ:
        _require_fit(built, stored, run)
    if precision != "float32" and not isinstance(built, Network):
        logger.warning("This model has no backbone, so it computes in float32.")
        precision = "float32"
    if self_ensemble:
        built = SelfEnsemble(built)
    if stored.consistent if consistent is None else consistent:
        built = Consistent(built)
    variables = jax.device_put(stored.variables)
    facts = {name: getattr(stored, name) for name in _PASSED_ON}
    facts |= {"source": Path(run or "photo").expanduser(), "precision": precision}
    return Model(built, variables, stored.camera, config, caveats=caveats, **facts)


def open_model(source: str | os.PathLike[str] | None, checkpoint: str = "best") -> ModelFile:
    """Reads what a run, a model file or a pretrained model stores, and logs its caveats."""
    if source is None or (source in PRETRAINED and not Path(source).exists()):
        path = PRETRAINED[str(source or "photo")]
    else:
        path = Path(source).expanduser()
    if path.is_file() and checkpoint != "best":
        raise InputError("A model file holds one set of weights. Remove --checkpoint.")
    if not path.exists():
        raise InputError(f"{source} is not a run, a model file or the name photo. Check the path.")
    stored = read_model(path) if path.is_file() else from_run(Run.open(path), checkpoint)
    for caveat in stored.caveats:
        logger.warning("%s: %s", source, caveat)
    return stored


def stored_copy(run: Path | None, config: Config, field: str) -> str | None:
    """Returns the name of a run's copy of a field's custom code, or None if it is built in."""
    if not names_code(name := config.flat()[field]):
        return None
    if not run:
        raise InputError(f"A model file has no copy of {name}. {how_to_trust(None, field, name)}")
    return stored_text(run, config, field)


def _config(model: ModelFile, given: Mapping[str, object], source: object) -> Config:
    """Returns the config with the given method and backbone, if they fit the weights."""
    stored, names = model.config, {}
    for field, code in given.items():
        name = getattr(stored, field)
        if code is None and names_code(name):
            raise InputError(
                f"{source} uses the {field} {name!r}, and opening a model never runs code that it "
                f"names. {how_to_trust(model.run, field, name)}"
            )
        names[field] = name if code is None else _name_of(code)
    if stored.method in STANDALONE and names["backbone"] != stored.backbone:
        raise InputError(f"The method {stored.method} has no backbone. Remove --backbone.")
    if names["method"] == "sissr" and trained_as(stored.method) == "ssr":
        names["method"] = "ssr_n_input"  # That is the wrapper's name for `ssr` weights.
    if names["method"] == stored.method:
        return stored.changed(names)
    old, new = stored.computed_as or stored.method, names["method"]
    is_other_training = new in WRAPPERS and trained_as(new) != trained_as(old)
    if new != old and (is_other_training or STANDALONE.keys() & {old, new}):
        raise InputError(f"{source} was trained as {old}, and {new} needs other weights. Train it.")
    return stored.changed(names | {"computed_as": ""})


def _require_fit(network: Network, stored: ModelFile, source: object) -> None:
    side = stored.config.train.patch
    rgb = jax.ShapeDtypeStruct((1, side, side, stored.camera.channels), np.float32)
    shapes = jax.eval_shape(network.init, jax.random.key(0), rgb, stored.camera)
    require_fit(stored.variables, shapes, source)


def _name_of(code: object) -> str:
    if isinstance(code, str):
        return code
    name = getattr(code, "__name__", type(code).__name__)
    return name if WRAPPERS.get(name) is code else f"{code.__module__}.py:{name}"


def _edits(stored: ModelFile, given: Mapping[str, object]) -> tuple[str, ...]:
    """Returns a caveat for each given piece of code that differs from that used in training."""
    caveats = []
    for field, code in given.items():
        trained = stored.provenance.code.get(field)
        is_custom = names_code(_name_of(code)) if code else False
        if trained and is_custom and digest_like(code, trained) not in ("", trained):
            caveats.append(f"The code of the {field} has changed since the training.")
            logger.warning("%s Its weights may not suit %s.", caveats[-1], _name_of(code))
            if has_copy(stored.run, field):
                logger.warning("To use the run's own copy, pass --stored-code instead.")
    return tuple(caveats)
