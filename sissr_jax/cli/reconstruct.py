"""Turn photos into spectral cubes."""

import argparse
import collections
import logging
from pathlib import Path

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("photos", metavar="PHOTO", type=Path, nargs="+", help="JPEG, PNG, TIFF, .npy or camera raw")
    add("-o", "--output", required=True, help=".hdr, .mat, .tif, .exr, .h5, .npz, .npy or a folder")
    add("--format", default="hdr", help="of the cubes in a folder, or bands (default: hdr, ENVI)")
    add("--model", metavar="NAME|FILE|RUN", help="default: photo, which is shipped")
    add("--linear", action=switch, help="take the stored values as linear (default: as the model)")
    add("--consistent", action=switch, help="reproduce each pixel exactly (default: as the model)")
    add("--method", help="wrap the same weights otherwise, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the model's backbone, if it is your own")
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> int:
    from sissr_jax.files.models import load_model
    from sissr_jax.files.photos import read_photo
    from sissr_jax.studies.reconstruction import write_reconstruction

    outputs = _outputs(args.photos, args.output, args.format)
    model = load_model(
        args.model, method=args.method, backbone=args.backbone, consistent=args.consistent
    )
    encoding = model.encoding if args.linear is None else "linear" if args.linear else "srgb"
    kind = "relative reflectance" if model.quantity == "reflectance" else "spectra"

    def reconstruct(path: Path, output: Path) -> None:
        rgb, decoding, clipped = read_photo(path, encoding)
        shape = (*rgb.shape[:2], len(model.camera.response))  # type: ignore[arg-type]
        version = "5" if 4 * shape[0] * shape[1] * shape[2] < 2**31 else "7.3"
        fit = write_reconstruction(model, rgb, output, force=args.force, mat_version=version)
        print(
            f"Wrote {output}: {'x'.join(map(str, shape))}, estimated {kind}\n"
            f"  {path} was read as {decoding}; {clipped:.2%} of its pixels are clipped.\n"
            f"  Projected back to RGB, the residual is {fit.residual:.2%}"
            + f", and {fit.unmatched:.2%} of pixels are not reproduced" * model.consistent
            + ".",
            flush=True,
        )

    failures = 0
    for path, output in zip(args.photos, outputs, strict=True):
        try:
            reconstruct(path, output)
        except (InputError, OSError) as error:
            logger.error("sissr: %s", error)
            failures += 1
    if failures and len(outputs) > 1:
        logger.error("sissr: %d of %d photos failed.", failures, len(outputs))
    return 1 if failures else 0


def _outputs(photos: list[Path], output: str, suffix: str) -> list[Path]:
    """Names each photo's cube, so that none replaces a photo or another cube."""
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
    if both := {path.resolve() for path in photos} & {path.resolve() for path in outputs}:
        raise InputError(f"A cube would replace the photo {both.pop()}. Choose another output.")
    return outputs
