"""Train SSR and SISSR on simulated scenes, and compare them over gain."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=Path, default="runs/demo", help="default: %(default)s")
    parser.set_defaults(config="demo")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.reports import figures, plotting, text
    from sissr_jax.reports.series import group
    from sissr_jax.studies.analysis import GAINS
    from sissr_jax.training.sweep import complete, plan

    jobs = plan(args.config, arguments.settings(args))
    series = group([result for job in jobs for result in complete(job, args.workdir)])
    plotting.save(figures.demo(series), args.workdir / "demo.png")

    rows = [[entry.label, *(f"{x:.1f}" for x in entry.curve("mrae")[0])] for entry in series]
    print("\nMRAE (%) on simulated test scenes, with image and cube multiplied by a gain\n")
    print(text.table(["method", *(f"gain {gain:g}" for gain in GAINS)], rows, labels=1))
    print(f"\nThe plot and the reconstructed spectra are in {args.workdir / 'demo.png'}")
