"""Converts a model to ONNX with jax2onnx, and checks the result with onnxruntime."""

import contextlib
import functools
import importlib
import logging
import math
import os
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np
from jaxtyping import Array

from sissr_jax.errors import InputError, needing_memory
from sissr_jax.models import lut, tiling
from sissr_jax.models.model import Model
from sissr_jax.models.plain_program import plain_program

logger = logging.getLogger(__name__)

TOLERANCE = 1e-3
"""The largest difference between a file and its model, relative to the peak of the spectra."""

_OPSET = 21
_INPUT, _OUTPUT = "rgb", "spectra"
_MOST_BYTES = 2**31 - 2**24  # The limit of a protocol buffer, less some room for the graph.
_FATAL = 4  # A severity in onnxruntime's log.
_REMEDY = "Export an .npz instead, or see docs/export.md."


def require_extra() -> None:
    """Imports the libraries of the extra `onnx`, or raises an error that says how to get them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would report its use over the network.
    try:
        for name in ("jax2onnx", "onnxruntime"):
            importlib.import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            "Export to ONNX needs the onnx extra. In your clone of sissr, run "
            "pip install '.[onnx]'."
        ) from None


def convert(model: Model, size: tuple[int, int], metadata: Mapping[str, str]) -> bytes:
    """Returns the content of an ONNX file that applies the model to one image of that size."""
    import jax2onnx
    import onnx
    import onnx_ir
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    weights = sum(leaf.nbytes for leaf in jax.tree.leaves(model.variables))
    if weights > _MOST_BYTES:
        raise InputError(
            f"The weights take {weights / 1e9:.1f} GB, but an ONNX file holds 2 GB. {_REMEDY}"
        )

    def reconstruct(rgb: Array) -> Array:
        return model.apply(model.variables, rgb).astype(np.float32)

    image = jax.ShapeDtypeStruct((1, *size, model.camera.channels), np.float32)
    names = {"model_name": "sissr", "input_names": [_INPUT], "output_names": [_OUTPUT]}
    with _in_one_line("This model cannot be converted to ONNX"):
        program = plain_program(reconstruct, image)
        converted = jax2onnx.to_onnx(program, [image], opset=_OPSET, return_mode="ir", **names)
        RemoveUnusedNodesPass()(converted)  # onnxruntime would warn of each unused constant.
        converted.metadata_props.update(metadata)
        content = onnx_ir.to_proto(converted).SerializeToString()
        onnx.checker.check_model(content)
    return content


def checked_error(content: bytes, model: Model, size: tuple[int, int]) -> float:
    """Returns the file's largest difference from the model, if that is within `TOLERANCE`."""
    run, reconstruct, errors = _session(content), _reference(model, size), []
    for name, image in _probes((*size, model.camera.channels)).items():
        expected = np.asarray(reconstruct(image))
        if not np.isfinite(expected).all():
            raise InputError(
                f"The model's own spectra of a {name} image are not finite, so an ONNX file cannot "
                "be checked. Export other weights, or fix the model."
            )
        peak = max(np.abs(expected).max(), np.finfo(np.float32).tiny)
        errors.append(float(np.abs(run(image) - expected).max()) / float(peak))
        if not errors[-1] <= TOLERANCE:
            raise InputError(
                f"On a {name} image, the ONNX file differs from the model by {errors[-1]:.2g} of "
                f"the peak, over the limit of {TOLERANCE:g}, so it was not kept. {_REMEDY}"
            )
    return max(errors)


def _probes(shape: tuple[int, int, int]) -> dict[str, np.ndarray]:
    """Returns images with muted and saturated colours, a shadow and a black corner."""
    height, width, _ = shape
    random = np.random.default_rng(0)
    saturation = random.choice([0.3, 1, 4], (height, width, 1))
    image = random.random(shape) ** saturation
    image[: height // 2, : width // 2] *= 1e-3
    image[: height // 4, : width // 4] = 0
    gains = {"bright": 1, "dark": 1e-4, "black": 0}
    return {name: (gain * image).astype(np.float32) for name, gain in gains.items()}


def _reference(model: Model, size: tuple[int, int]) -> Callable[[np.ndarray], Array]:
    """Returns `model.reconstruct`, unless tiles or a lookup table would change its result."""
    pixels, reach = math.prod(size), model.method.reach
    is_split = reach is None and pixels > tiling.whole_pixels()
    if is_split:
        logger.warning(
            "This network depends on the whole image, which the ONNX file takes at once. `sissr "
            "reconstruct` splits an image of this size into tiles, so its result will differ."
        )
    if is_split or (reach == 0 and pixels >= lut.MIN_PIXELS):
        return functools.partial(jax.jit(model.apply), model.variables)
    return model.reconstruct


def _session(content: bytes) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    failure = "onnxruntime cannot run this model's ONNX file"
    options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
    options.log_severity_level = run_options.log_severity_level = _FATAL
    options.enable_cpu_mem_arena = False  # It would keep the memory that the model needs next.
    with _in_one_line(failure):
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(image: np.ndarray) -> np.ndarray:
        with _in_one_line(failure):
            return session.run([_OUTPUT], {_INPUT: image[None]}, run_options)[0][0]

    return run


@contextlib.contextmanager
def _in_one_line(failure: str) -> Iterator[None]:
    """Silences the libraries, and turns whatever they raise into an `InputError`."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), needing_memory("Use a smaller --size."):
            yield
    except InputError:
        raise
    except Exception as error:
        cause = textwrap.shorten(str(error).rstrip(".") or type(error).__name__, 160)
        raise InputError(f"{failure} ({cause}). {_REMEDY}") from error
    finally:
        logging.disable(disabled)
