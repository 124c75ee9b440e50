"""Reconstruct a sample photo, then train three methods and compare them across gains."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", type=Path, default="runs/demo", help="output folder (default: %(default)s)")
    arguments.add_force(parser)
    parser.set_defaults(config="demo")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.owned import owning
    from sissr_jax.reports import demo

    folder = args.workdir
    with owning(folder, [demo.PLOT], args.force) as for_plot:
        with owning(folder, demo.PHOTO_FILES, args.force) as for_photo:
            demo.reconstruct_a_photo(for_photo)
        cube, _, page = (folder / name for name in demo.PHOTO_FILES)
        print(f"The cube of a sample photo is {cube}. To see its spectra, open {page}", flush=True)
        settings = arguments.settings(args)
        table = demo.compare_methods(args.config, settings, folder, for_plot / demo.PLOT)
    print("\nMRAE (%) on simulated test scenes, with image and cube multiplied by a gain\n")
    print(f"{table}\n\nThe plot and the reconstructed spectra are in {folder / demo.PLOT}")
