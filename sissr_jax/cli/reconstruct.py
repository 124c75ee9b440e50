"""Turn photos into spectral cubes."""

import argparse
import collections
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

if TYPE_CHECKING:
    from sissr_jax.models import Model

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("photos", metavar="PHOTO", type=Path, nargs="+", help="JPEG, HEIC, PNG, TIFF, raw, ...")
    add("-o", "--output", required=True, help=".hdr, .mat, .tif, .exr, .h5, .npz, .npy or a folder")
    add("--format", default="hdr", help="of the cubes in a folder, or bands (default: hdr, ENVI)")
    add("--mat-version", choices=("5", "7.3"), help="for .mat (default: 5, if the cube fits)")
    add("--model", metavar="NAME|FILE|RUN", help="default: photo, which is shipped")
    add("--linear", action=switch, help="take the stored values as linear (default: as the model)")
    add("--consistent", action=switch, help="reproduce each pixel exactly (default: as the model)")
    add("--method", help="wrap the same weights otherwise, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the model's backbone, if it is your own")
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> int:
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.files.cubes import cube_files
    from sissr_jax.models import load_model

    outputs = _outputs(args.photos, args.output, args.format)
    written = [file for output in outputs for file in cube_files(output)]
    refuse_outputs(written, _inputs(args), force=True)  # A cube that exists stops only its photo.
    model = load_model(
        args.model, method=args.method, backbone=args.backbone, consistent=args.consistent
    )
    failures = 0
    for path, output in zip(args.photos, outputs, strict=True):
        try:
            _reconstruct(model, path, output, args)
        except (InputError, OSError) as error:
            logger.error("sissr: %s", error)
            failures += 1
    if failures and len(outputs) > 1:
        logger.error("sissr: %d of %d photos failed.", failures, len(outputs))
    return 1 if failures else 0


def _reconstruct(model: "Model", path: Path, output: Path, args: argparse.Namespace) -> None:
    import numpy as np

    from sissr_jax.files.photos import read_photo
    from sissr_jax.models.reconstruction import read_for, write_reconstruction

    if args.linear is None:
        rgb, decoding, clipped = read_for(model, path)
    else:
        # Camera raw is linear anyway, and keeps the balance that the model needs.
        _, colon, gains = model.encoding.partition(":")
        encoding = f"linear{colon}{gains}" if args.linear else "srgb"
        rgb, decoding, clipped = read_photo(path, encoding)
    fit = write_reconstruction(model, rgb, output, force=args.force, mat_version=args.mat_version)

    shape = "x".join(map(str, (*rgb.shape[:2], np.size(model.camera.wavelengths))))
    kind = "relative reflectance" if model.quantity == "reflectance" else "spectra"
    exactness = (
        f", and {fit.unmatched:.2%} of pixels are not reproduced" if model.consistent else ""
    )
    lines = [
        f"Wrote {output}: {shape}, estimated {kind}",
        f"{path} was read as {decoding}; {clipped:.2%} of its pixels are clipped.",
        f"Projected back to RGB, the residual is {fit.residual:.2%}{exactness}.",
    ]
    if fit.unknown:
        lines.append(f"Pixels that are not finite, and so NaN in the cube: {fit.unknown}.")
    print("\n  ".join(lines), flush=True)


def _inputs(args: argparse.Namespace) -> list[Path]:
    """Returns the photos, the model, and the files of the user's own code."""
    from sissr_jax.models.loading import SHIPPED

    code = (name.rpartition(":")[0] for name in (args.method, args.backbone) if name)
    named = [Path(name) for name in (args.model, *code) if name]
    return [*args.photos, *named, *SHIPPED.values()]


def _outputs(photos: list[Path], output: str, suffix: str) -> list[Path]:
    """Names each photo's cube, so that none replaces another."""
    from sissr_jax.errors import unknown
    from sissr_jax.files.cubes import FORMATS

    target, suffix = Path(output), suffix.lower().removeprefix(".")
    if f".{suffix}" not in FORMATS and suffix != "bands":
        raise unknown("format", suffix, [*(known[1:] for known in FORMATS), "bands"])
    if target.is_dir() or output.endswith("/") or not target.suffix:
        names = [
            photo.stem.replace(".", "_") if suffix == "bands" else f"{photo.stem}.{suffix}"
            for photo in photos
        ]
        outputs = [target / name for name in names]
    elif len(photos) == 1:
        outputs = [target]
    else:
        raise InputError("Several photos need a folder for -o. Choose the format with --format.")

    name, count = collections.Counter(path.name.lower() for path in outputs).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} photos would be written to {name}. Rename them, or go one by one."
        )
    return outputs
