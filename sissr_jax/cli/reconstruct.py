"""Estimate a spectral cube from each photo."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError, unknown

if TYPE_CHECKING:
    from sissr_jax.models import Model
    from sissr_jax.photos.reconstruction import Reconstruction

logger = logging.getLogger(__name__)

_FOR_CUBES = (
    *("camera", "channels", "light", "unbalanced", "white", "chart", "chart_reference"),
    *("interval", "mat_version"),
)


def numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not comma-separated numbers") from None


def corners(text: str) -> str | list[float]:
    return "auto" if text.lower() == "auto" else numbers(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add(
        "photos",
        metavar="PHOTO",
        type=Path,
        nargs="+",
        help="JPEG, HEIC, PNG, TIFF, raw, ENVI, ...",
    )
    add("-o", "--output", required=True, help=".hdr, .mat, .tif, .exr, .h5, .npz, .npy or a folder")
    add("--format", help="the cubes' suffix if -o is a folder, or bands for TIFFs (default: hdr)")
    add("--mat-version", choices=("5", "7.3"), help="for .mat (default: 5, if the cube fits)")
    add("--interval", action="store_true", help="also write 90%% bounds: NAME_low and NAME_high")
    add("--submission", choices=("ntire2022", "ntire2020"), help="write a challenge's .zip instead")
    arguments.add_force(parser)

    photo = parser.add_argument_group("how the photo was taken")
    add = photo.add_argument
    add("--camera", metavar="NAME|FILE", help="spectral sensitivities, for raw or linear images")
    arguments.add_channels(photo)
    add("--light", metavar="NAME|KELVIN|FILE", help=arguments.ILLUMINANT_HELP)
    add("--linear", action=switch, help="treat stored values as linear (default: set by the model)")
    add("--unbalanced", action="store_true", help="apply the camera's gains to a linear image")
    add = photo.add_mutually_exclusive_group().add_argument
    add(
        "--white",
        type=numbers,
        metavar="X,Y,SIZE[,REFLECTANCE]",
        help="calibrate on a grey patch: centre and side in pixels, and reflectance (default: 1)",
    )
    add(
        "--chart",
        type=corners,
        metavar="auto|X1,Y1,...,Y4",
        help="calibrate on a ColorChecker: auto, or the centres of its dark skin, bluish green, "
        "black and white patches",
    )
    photo.add_argument(
        "--chart-reference",
        metavar="before2014|after2014|TABLE",
        help="when the chart was made, or its 24 measured spectra (default: before2014)",
    )

    model = parser.add_argument_group("the model")
    add = model.add_argument
    add("--model", metavar="NAME|FILE|RUN", help="default: the pretrained model, photo")
    add("--consistent", action=switch, help="consistency projection (default: set by the model)")
    add("--self-ensemble", action="store_true", help="average over the 8 flips and rotations")
    add("--method", help="another wrapper for the same weights, such as ssr_n, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the model's custom backbone, if it has one")
    arguments.add_precision(model)


def run(args: argparse.Namespace) -> int:
    from sissr_jax.files.images.channels import image_files
    from sissr_jax.models import load_model
    from sissr_jax.photos.inputs import input_files
    from sissr_jax.photos.reconstruction import checked_outputs, reconstruct_photo

    options = arguments.picked(args, "method", "backbone", "consistent", "self_ensemble")
    model = load_model(args.model, precision=args.precision, **options)
    if args.submission:
        _submit(args, model)
        return 0

    outputs = _outputs(args.photos, args.output, args.format)
    photos = [file for path in args.photos for file in image_files(path)]
    inputs = input_files(model, [*photos, args.camera, args.light, args.chart_reference])
    # The whole batch is checked first, but a cube that already exists stops only its own photo.
    checked_outputs(outputs, inputs, interval=args.interval, force=True)
    options = arguments.picked(args, *_FOR_CUBES, "linear", "force")
    failures: list[str] = []
    for path, output in zip(args.photos, outputs, strict=True):
        try:
            done = reconstruct_photo(path, output, model, **options)
            print("\n  ".join(_report(done, path, model, args)), flush=True)
        except (InputError, OSError) as error:
            if str(error) not in failures:  # A wrong option fails for every photo alike.
                logger.error("sissr: %s", error)
            failures.append(str(error))
    if failures and len(outputs) > 1:
        logger.error("sissr: %d of %d photos failed.", len(failures), len(outputs))
    return 1 if failures else 0


def _submit(args: argparse.Namespace, model: "Model") -> None:
    from sissr_jax.photos.submission import write_submission

    given = [
        name.replace("_", "-")
        for name in (*_FOR_CUBES, "format")
        if getattr(args, name) not in (None, False, "")
    ]
    if args.linear is False:
        given.append("no-linear")
    if given:
        raise InputError(f"--{given[0]} does not apply to a challenge submission. Remove it.")
    names = write_submission(args.photos, args.output, model, args.submission, force=args.force)
    print(f"Wrote {args.output} for {args.submission}, with {len(names)} of the model's cubes.")


def _report(
    done: "Reconstruction", path: Path, model: "Model", args: argparse.Namespace
) -> list[str]:
    cube, *bounds = done.paths
    kind = "relative reflectance" if model.quantity == "reflectance" else "spectra"
    if args.white or args.chart:
        kind = "absolute reflectance"
    lines = [f"Wrote {cube}: {'x'.join(map(str, done.shape))}, estimated {kind}"]
    if bounds:
        lines.append(f"Its 90% interval is from {bounds[0]} to {bounds[1]}.")
    lines.append(
        f"Decoding of {path}: {done.decoding}; {done.clipped:.2%} of its pixels are clipped."
    )
    lines.append(
        "Camera: {camera}. Illuminant: {light}. Calibration: {calibration}.".format(**done.notes)
    )
    if done.chart:
        lines.append(
            f"On {len(done.chart.errors)} patches, each left out of the fit in turn, the MRAE is "
            f"{done.chart.mrae:.1%}."
        )
        if done.chart.far_off:
            lines.append(f"Outliers, perhaps shaded or covered: {', '.join(done.chart.far_off)}.")
    fit = done.misfit
    signal = "RGB" if model.camera.channels == 3 else "channels"
    inexact = f", and {fit.unmatched:.2%} of spectra do not match their {signal}"
    inexact = inexact if model.consistent else ""
    lines.append(f"Projected back to {signal}, the residual is {fit.residual:.2%}{inexact}.")
    if fit.unknown:
        lines.append(f"Non-finite pixels, which are NaN in the cube: {fit.unknown}.")
    return lines


def _outputs(photos: list[Path], output: str, chosen: str | None) -> list[Path]:
    """Returns the path of each photo's cube."""
    from sissr_jax.files.cubes import FORMATS, READ_ONLY

    target, suffix = Path(output), (chosen or "hdr").lower().removeprefix(".")
    writable = [known[1:] for known in FORMATS if known not in READ_ONLY]
    if suffix not in writable and suffix != "bands":
        raise unknown("format", suffix, [*writable, "bands"])
    if target.is_dir() or output.endswith("/") or not target.suffix:
        names = [
            photo.stem.replace(".", "_") if suffix == "bands" else f"{photo.stem}.{suffix}"
            for photo in photos
        ]
        return [target / name for name in names]
    if len(photos) > 1:
        raise InputError("Several photos need a folder for -o. Choose the format with --format.")
    if chosen and FORMATS.get(f".{suffix}") != FORMATS.get(target.suffix.lower()):
        raise InputError(f"{target} does not match --format {chosen}. Remove --format.")
    return [target]
