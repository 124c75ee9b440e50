"""Describe a cube: its shape, wavelengths and values."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a cube, or a folder of band images")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_cube_options(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.cubes import open_cube
    from sissr_jax.measuring.statistics import statistics
    from sissr_jax.physics.bands import describe
    from sissr_jax.reports import text

    cube = open_cube(args.file, **arguments.cube_options(args))
    values, grid = statistics(cube), cube.wavelengths
    lists = {"fwhm": cube.fwhm, "good_bands": cube.good_bands, "band_names": cube.band_names}
    if args.json:
        facts = {"shape": cube.data.shape, "wavelengths": None if grid is None else grid.tolist()}
        facts |= {"dtype": cube.data.dtype.name, "quantity": cube.quantity, "divisor": cube.divisor}
        facts |= {name: None if x is None else x.tolist() for name, x in lists.items()}
        facts |= {"notes": cube.notes, "position": cube.position and vars(cube.position)}
        print(text.to_json(facts | values._asdict()))
        return
    print("shape        {} high, {} wide, {} bands,".format(*cube.data.shape), cube.data.dtype.name)
    print("quantity    ", cube.quantity)
    print("divisor     ", f"{cube.divisor:g}")
    print("values      ", values)
    for name, note in cube.notes.items():
        print(f"{name:12}", note)
    if cube.position:
        print("map position", cube.position)
    if cube.band_names is not None:
        print("band names  ", ", ".join(cube.band_names))
    if cube.fwhm is not None:
        print("band widths ", f"{cube.fwhm.min():g} to {cube.fwhm.max():g} nm")
    if cube.good_bands is not None:
        bad = [str(number) for number, good in enumerate(cube.good_bands, 1) if not good]
        print("bad bands   ", ", ".join(bad) or "none")
    print("wavelengths ", "not given" if grid is None else describe(grid))
    if grid is not None:
        print(", ".join(f"{wavelength:g}" for wavelength in grid))
