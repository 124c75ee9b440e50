"""Export a model to a single file, for sissr (.npz) or for other runtimes (.onnx)."""

import argparse
import re
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

_CAMERA = ("camera", "channels", "light")
_CODE = ("method", "backbone", "stored_code")


def image_size(text: str) -> tuple[int, int]:
    """Reads HEIGHTxWIDTH."""
    sides = re.fullmatch(r"\s*0*([1-9]\d{0,5})\s*[xX\u00d7,]\s*0*([1-9]\d{0,5})\s*", text)
    if not sides:
        raise argparse.ArgumentTypeError(f"{text!r} is not HEIGHTxWIDTH in pixels, as in 482x512")
    return int(sides[1]), int(sides[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, help="a run's workdir, a model file or the name photo")
    add("-o", "--output", required=True, type=Path, help="the .npz or .onnx file to write")
    add("--checkpoint", default="best", choices=("best", "last"), help="default: best")
    add(
        "--consistent",
        action=argparse.BooleanOptionalAction,
        help="end with the consistency projection (default: set by the model)",
    )
    add("--notice", type=Path, metavar="FILE", help="a text file with the weights' licence terms")
    arguments.add_force(parser)

    onnx = parser.add_argument_group("for .onnx")
    add = onnx.add_argument
    add("--size", type=image_size, metavar="HxW", help="the images' height and width, as 482x512")
    add("--camera", metavar="NAME|FILE", help="the camera to build in, if the model accepts any")
    arguments.add_channels(onnx)
    add("--light", metavar="NAME|KELVIN|FILE", help=arguments.ILLUMINANT_HELP)
    add("--method", help="another wrapper for the same weights, such as ssr_n, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the model's custom backbone, if it has one")
    arguments.add_stored_code(onnx)


def run(args: argparse.Namespace) -> None:
    remark = _to_onnx(args) if args.output.suffix.lower() == ".onnx" else _to_model_file(args)
    print(f"Wrote {args.output} ({args.output.expanduser().stat().st_size / 1e6:.2f} MB). {remark}")


def _to_model_file(args: argparse.Namespace) -> str:
    given = [name for name in ("size", *_CAMERA, *_CODE) if getattr(args, name)]
    given += ["no_consistent"] * (args.consistent is False)
    if given:
        option = given[0].replace("_", "-")
        raise InputError(f"--{option} is only for ONNX. Remove it, or use the suffix .onnx.")
    options = arguments.picked(args, "checkpoint", "consistent", "notice", "force")
    model = sissr_jax.export_model(args.folder, args.output, **options)
    return f"It reads photos with the encoding {model.encoding}"


def _to_onnx(args: argparse.Namespace) -> str:
    if args.size is None:
        raise InputError("An ONNX file is for one image size. Add it, as in --size 482x512.")
    options = arguments.picked(args, "checkpoint", "consistent", *_CODE)
    model = sissr_jax.load_model(str(args.folder), **options)
    options = arguments.picked(args, *_CAMERA, "notice", "force")
    error = sissr_jax.export_onnx(model, args.output, args.size, **options)
    shape = (1, *args.size, model.camera.channels)
    return f"It takes linear images {shape}, and matches the model to {error:.1e} of the peak."
