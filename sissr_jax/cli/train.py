"""Train a config, or resume it."""

import argparse

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    add = parser.add_argument_group("on several hosts, which share the workdir").add_argument
    add("--distributed", action="store_true", help="join a Slurm, MPI or TPU job")
    add("--coordinator", metavar="HOST:PORT", help="or name the first host")
    add("--count", type=int, help="the number of processes")
    add("--index", type=int, help="which of them this is, from 0")


def run(args: argparse.Namespace) -> None:
    import jax

    if args.coordinator and not (args.count and args.index in range(args.count)):
        raise InputError("--coordinator needs --count, and an --index from 0 to that less 1.")
    if args.distributed or args.coordinator:
        try:
            jax.distributed.initialize(args.coordinator, args.count, args.index)
        except ValueError as error:
            raise InputError(
                f"No cluster was found ({error}). Give --coordinator, --count and --index."
            ) from error

    from sissr_jax import load_config, measures
    from sissr_jax.config_files import parse_config
    from sissr_jax.reports import text
    from sissr_jax.training.loop import train_seeds

    config = parse_config(load_config(args.config, arguments.settings(args)))
    (finished,) = train_seeds(config, {args.workdir: config.seed})
    saved, measure = finished.restore(), measures.get(config.train.select)
    best = f"{saved.best_score:.4g} at step {saved.best_step} of {saved.step}"
    print(f"Best validation {text.heading(measure)}: {best}")
    print(f"Score the test scenes with: sissr evaluate {args.workdir}")
