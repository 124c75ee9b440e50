"""Score a run on its test scenes, at several gains."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, help="the workdir of a training")
    add("--gains", type=arguments.positives, default="0.1,0.5,1,2,10", help="default: %(default)s")
    add("--exposure", action="store_true", help="apply the gains to the light, before the sensor")
    add("--stress", action="store_true", help="run the stress tests instead of the gains")
    add("--consistent", action="store_true", help="make the spectra project back exactly")
    add(
        "--measures",
        type=arguments.names,
        default=(),
        help="names, or all (default: mrae,rmse,sam)",
    )
    add("--split", default="test", choices=("train", "validation", "test", "all"))
    add("--checkpoint", default="best", choices=("best", "last"))
    add("--scenario", help="score in another scenario than the run's")
    add("--method", help="wrap the same weights otherwise, such as ssr_n, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the run's backbone, if it is your own")
    add("--data", metavar="NAME", help="score on another data set, or FILE.py:NAME")
    add("--source", metavar="PATH", help="where the cubes are, if not where the run found them")
    add("--json", action="store_true", help="print JSON, with each scene's scores")


def run(args: argparse.Namespace) -> None:
    from sissr_jax import evaluate, load_model, measures
    from sissr_jax.reports import text

    model = load_model(
        args.folder, **arguments.picked(args, "checkpoint", "method", "backbone", "consistent")
    )
    names = list(measures.MEASURES) if args.measures == ["all"] else args.measures
    options = ("gains", "exposure", "stress", "split", "scenario", "data", "source")
    scores = evaluate(model, measures=names, **arguments.picked(args, *options))
    if args.json:
        print(text.to_json({"checkpoint": args.checkpoint} | scores.as_dict()))
        return
    facts = scores.facts
    print(
        f"{facts['method']}, {facts['scenario']}, {args.checkpoint} checkpoint "
        f"(step {model.step}): mean of {len(scores.scenes)} scenes ({args.split})"
    )
    header = [scores.axis, *(text.heading(measures.get(name)) for name in scores.per_scene)]
    rows = [list(row.values()) for row in scores.rows()]
    print(text.table(header, [[x if args.stress else f"{x:g}", *rest] for x, *rest in rows]))
    if "unmatched" in facts:
        print(f"No non-negative spectrum was found for {facts['unmatched']:.2%} of the pixels.")
