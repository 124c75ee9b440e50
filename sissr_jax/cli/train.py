"""Train a config, or resume it."""

import argparse

from sissr_jax.cli import arguments

add_arguments = arguments.add_config


def run(args: argparse.Namespace) -> None:
    from sissr_jax import measures
    from sissr_jax.reports import text
    from sissr_jax.training.configs import load_config
    from sissr_jax.training.loop import train

    config = load_config(args.config, arguments.settings(args))
    saved, measure = train(config, args.workdir).restore(), measures.get(config.train.select)
    best = f"{saved.best_score:.4g} at step {saved.best_step} of {saved.step}"
    print(f"Best validation {text.heading(measure)}: {best}")
    print(f"Score the test scenes with: sissr evaluate {args.workdir}")
