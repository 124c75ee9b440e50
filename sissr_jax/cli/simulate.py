"""Simulate a camera's linear image of a cube."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError


def white(text: str) -> float | None:
    return None if text == "auto" else arguments.positive(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cube", type=Path, help="a cube, or a folder of band images")
    add("-o", "--output", required=True, type=Path, help="a .png, or a .tif or .npy for floats")
    add(
        "--camera",
        default="srgb",
        help="srgb[:LIGHT] (default), cie1964, cie1931, nikon5100, sigma, or a sensitivities file",
    )
    arguments.add_channels(parser)
    add("--no-balance", action="store_true", help="do not scale each sensitivity to sum to 1")
    add(
        "--scenario",
        default="ideal",
        choices=("ideal", "clean", "real"),
        help="ideal (default) only projects, clean also quantises, real also adds mosaic and noise",
    )
    add("--white", type=white, default=1.0, help="the cube's value for white, or auto (default: 1)")
    add("--display", action="store_true", help="write gamma-encoded sRGB for viewing")
    add = parser.add_argument_group("sensor noise, for --scenario real").add_argument
    add("--electrons", type=arguments.positive, default=1e4, help="count at white (default: 10000)")
    add("--dark-noise", type=float, default=5.0, help="RMS, in electrons (default: 5)")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from sissr_jax.data.simulation import simulate_image
    from sissr_jax.files.cubes import open_cube
    from sissr_jax.files.images.channels import channel_count
    from sissr_jax.files.images.linear import write_image
    from sissr_jax.files.wavelengths import required
    from sissr_jax.optics.cameras import load_camera
    from sissr_jax.physics.colour import encode_srgb
    from sissr_jax.physics.scenarios import Scenario

    name = args.camera
    if args.display and name.partition(":")[0] != "srgb":
        raise InputError("--display writes sRGB. Remove --camera, or pass --camera srgb:LIGHT.")
    if args.display and args.output.suffix.lower() == ".npy":
        raise InputError("An .npy would be read back as linear. Use .png or .tif with --display.")
    arguments.check_outputs([args.output], [args.cube, name], args.force)
    cube = open_cube(args.cube, **arguments.cube_options(args))
    bands = required(cube, args.cube)
    camera = load_camera(name, bands, channels=args.channels, balance=not args.no_balance)
    scenario = Scenario(args.scenario, electrons=args.electrons, dark_noise=args.dark_noise)
    clips = args.display or args.output.suffix.lower() == ".png"
    rgb, level, clipped = simulate_image(cube, camera, scenario, args.white, args.seed, clips=clips)

    bits = 8 if args.display or args.scenario == "clean" else 16
    if args.display:
        write_image(args.output, np.asarray(encode_srgb(rgb)), bits, linear=False)
    else:
        write_image(args.output, rgb, bits, camera=camera)
    signal = "linear RGB" if camera.channels == 3 else channel_count(camera.channels)
    kind = "sRGB for display" if args.display else f"{signal} of the camera {name}"
    print(f"Wrote {args.output}: {kind}, white at {level:g}, {clipped:.2%} of pixels clipped")
