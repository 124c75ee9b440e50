"""Reconstruct a sample photo, then train three methods and compare them over gain."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments

_PHOTO_FILES = ("grace_hopper.hdr", "grace_hopper.img", "grace_hopper.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=Path, default="runs/demo", help="default: %(default)s")
    arguments.add_force(parser)
    parser.set_defaults(config="demo")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.owned import owning

    with owning(args.workdir, ["demo.png"], args.force):
        with owning(args.workdir, _PHOTO_FILES, args.force):
            _reconstruct_a_photo(args.workdir)
        _compare_methods(args)


def _reconstruct_a_photo(folder: Path) -> None:
    import matplotlib as mpl

    from sissr_jax.files.cubes import open_cube, write_cube
    from sissr_jax.files.photos import read_photo
    from sissr_jax.models import load_model
    from sissr_jax.reports.viewer import write_viewer

    photo = Path(mpl.get_data_path(), "sample_data", "grace_hopper.jpg")
    cube, page = folder / "grace_hopper.hdr", folder / "grace_hopper.html"
    write_cube(cube, load_model().cube(read_photo(photo).rgb), force=True)
    write_viewer(page, open_cube(cube), f"{photo.name}, a sample photo of matplotlib")
    print(f"The cube of a sample photo is {cube}. To see its spectra, open {page}", flush=True)


def _compare_methods(args: argparse.Namespace) -> None:
    from sissr_jax.reports import figures, plotting, text
    from sissr_jax.reports.series import group
    from sissr_jax.studies.analysis import GAINS
    from sissr_jax.studies.grid import complete, plan

    jobs = plan(args.config, arguments.settings(args))
    series = group([result for job in jobs for result in complete(job, args.workdir)])
    plotting.save(figures.demo(series), args.workdir / "demo.png")

    rows = [[entry.label, *(f"{x:.1f}" for x in entry.curve("mrae")[0])] for entry in series]
    print("\nMRAE (%) on simulated test scenes, with image and cube multiplied by a gain\n")
    print(text.table(["method", *(f"gain {gain:g}" for gain in GAINS)], rows, labels=1))
    print(f"\nThe plot and the reconstructed spectra are in {args.workdir / 'demo.png'}")
