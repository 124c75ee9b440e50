"""Estimate a spectral cube from each photo."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from sissr_jax.cli import arguments, model_arguments
from sissr_jax.errors import InputError, unknown

if TYPE_CHECKING:
    from sissr_jax.models import Model
    from sissr_jax.photos.reconstruction import Reconstruction

logger = logging.getLogger(__name__)

_HOW_TAKEN = (
    *("camera", "channels", "light", "linear", "unbalanced"),
    *("white", "chart", "chart_reference", "flat"),
)
_FOR_CUBES = (*_HOW_TAKEN, "calibration", "save_calibration", "interval", "mat_version", "format")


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
        help="JPEG, HEIC, PNG, TIFF, raw, ENVI, ..., or a folder of photos",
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

    add = photo.add_argument
    add("--flat", type=Path, metavar="BOARD", help="correct uneven light by a blank board's photo")

    series = parser.add_argument_group("a series of photos").add_argument
    series("--save-calibration", type=Path, metavar="JSON", help="store what those options settle")
    series("--calibration", type=Path, metavar="JSON", help="apply it, instead of those options")
    model_arguments.add(parser.add_argument_group("the model"))


def run(args: argparse.Namespace) -> int:
    from sissr_jax.files.images.channels import image_files
    from sissr_jax.photos.calibrating import PhotoOptions
    from sissr_jax.photos.calibration_files import as_calibration
    from sissr_jax.photos.folders import for_each_photo, list_photos
    from sissr_jax.photos.inputs import input_files
    from sissr_jax.photos.reconstruction import (
        checked_outputs,
        reconstruct_photo,
        refuse_with_calibration,
    )

    model = model_arguments.load(args)
    photos = list_photos(args.photos, model.camera.channels, skip=[args.flat])
    if args.submission:
        _submit(args, photos, model)
        return 0
    if args.save_calibration and len(photos) > 1:
        raise InputError(
            f"--save-calibration takes one photo, not {len(photos)}. Pass the first alone, and "
            "then the others with --calibration."
        )
    taken = arguments.picked(args, *_HOW_TAKEN)
    if args.calibration:
        refuse_with_calibration(PhotoOptions(**taken), args.save_calibration)
    if calibration := as_calibration(args.calibration, model):
        photos = calibration.of_series(photos)

    outputs = _outputs(photos, args.output, args.format)
    files = [file for path in photos for file in image_files(path)]
    inputs = input_files(model, [*files, *PhotoOptions(**taken).files(), args.calibration])
    # The whole batch is checked first, but a cube that already exists stops only its own photo.
    checked_outputs(outputs, inputs, interval=args.interval, chart=bool(args.chart), force=True)
    output_of = dict(zip(photos, outputs, strict=True))
    options = taken | arguments.picked(args, "save_calibration", "interval", "mat_version", "force")

    def reconstruct(path: Path) -> None:
        from tqdm import tqdm

        done = reconstruct_photo(path, output_of[path], model, calibration=calibration, **options)
        with tqdm.external_write_mode():
            print("\n  ".join(_report(done, path, model, args)), flush=True)

    failed = for_each_photo(photos, reconstruct)
    if failed and args.chart:
        logger.info("If only one photo shows the chart, use --save-calibration on it first.")
    return 1 if failed else 0


def _submit(args: argparse.Namespace, photos: list[Path], model: "Model") -> None:
    from sissr_jax.photos.submission import write_submission

    given = [
        name.replace("_", "-")
        for name in _FOR_CUBES
        if name != "linear" and getattr(args, name) not in (None, False, "")
    ]
    if args.linear is False:
        given.append("no-linear")
    if given:
        raise InputError(f"--{given[0]} does not apply to a challenge submission. Remove it.")
    names = write_submission(photos, args.output, model, args.submission, force=args.force)
    print(f"Wrote {args.output} for {args.submission}, with {len(names)} of the model's cubes.")


def _report(
    done: "Reconstruction", path: Path, model: "Model", args: argparse.Namespace
) -> list[str]:
    cube, *bounds = done.paths
    kind = "relative reflectance" if model.quantity == "reflectance" else "spectra"
    if done.calibration.is_absolute:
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
    if done.picture:
        lines.append(f"Check the sampled patches in {done.picture}.")
    if args.save_calibration:
        lines.append(f"Saved the calibration as {args.save_calibration}.")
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
