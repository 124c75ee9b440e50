"""Train a config, or resume it."""

import argparse

from sissr_jax.cli import arguments

add_arguments = arguments.add_config


def run(args: argparse.Namespace) -> None:
    from sissr_jax.training.configs import load_config
    from sissr_jax.training.loop import train

    saved = train(load_config(args.config, arguments.settings(args)), args.workdir).restore()
    print(
        f"Best validation MRAE: {saved.best_score:.2f}% at step {saved.best_step} of {saved.step}."
    )
    print(f"Score the test scenes with: sissr evaluate {args.workdir}")
