"""Score a run on its test scenes, at several gains."""

import argparse
import itertools
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, help="the workdir of a training")
    add("--gains", type=arguments.positives, default="0.1,0.5,1,2,10", help="default: %(default)s")
    add("--exposure", action="store_true", help="apply the gains to the light, before the sensor")
    add("--stress", action="store_true", help="run the stress tests instead of the gains")
    add("--consistent", action="store_true", help="make the spectra project back exactly")
    add("--measures", help="names, or all (default: mrae,rmse,sam)")
    add("--split", default="test", choices=("train", "validation", "test", "all"))
    add("--checkpoint", default="best", choices=("best", "last"))
    add("--scenario", help="score in another scenario than the run's")
    add("--method", help="wrap the same weights otherwise, such as ssr_n, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the run's backbone, if it is your own")
    add("--data", metavar="NAME", help="score on another data set, or FILE.py:NAME")
    add("--source", metavar="PATH", help="where the cubes are, if not where the run found them")
    add("--json", action="store_true", help="print JSON, with each scene's scores")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from sissr_jax import measures
    from sissr_jax.files.models import load_model
    from sissr_jax.files.runs import Run
    from sissr_jax.physics.scenarios import MEASURED
    from sissr_jax.reports import text
    from sissr_jax.studies.evaluation import evaluator, unmatched_share
    from sissr_jax.studies.stress import stress_evaluator, stresses
    from sissr_jax.training.experiment import Experiment

    record, names = Run.open(args.folder), list(measures.USUAL)
    if args.measures:
        names = list(measures.MEASURES) if args.measures == "all" else args.measures.split(",")
    elif (args.scenario or record.config["scenario"]) == MEASURED:
        names += measures.USUAL_ALIGNED
    chosen = {name: measures.get(name) for name in names}
    choices = {
        name: vars(args)[name] for name in ("checkpoint", "method", "backbone", "consistent")
    }
    model = load_model(args.folder, **choices)
    experiment = Experiment.from_run(record, args.source, args.data, args.scenario)
    protocol, wanted = experiment.protocol(), [args.split]
    splits = [
        experiment.split(s)
        for s in (experiment.builder.info.splits if wanted == ["all"] else wanted)
    ]
    scene_names = [name for split in splits for name in split.names]
    if args.stress:
        axis, cases = "stress", stresses(protocol)
        evaluate = stress_evaluator(model.apply, protocol, names)
    else:
        axis, cases = "exposure" if args.exposure else "gain", args.gains
        evaluate = evaluator(model.apply, protocol, args.gains, names=names, exposure=args.exposure)
    cubes = itertools.chain(*splits)
    scores = evaluate(
        model.variables,
        tqdm(cubes, total=len(scene_names), unit="scene", leave=False, disable=None),
    )
    facts = {}
    if args.consistent:
        share = unmatched_share(model.apply, protocol)(model.variables, itertools.chain(*splits))
        facts["unmatched"] = float(share["unmatched"].mean())

    method = args.method or record.config["method"]
    rows = [
        {axis: case} | {name: float(values[:, i].mean()) for name, values in scores.items()}
        for i, case in enumerate(cases)
    ]
    if args.json:
        about = {"method": method, "scenario": protocol.scenario.name, "split": args.split}
        about |= {"checkpoint": args.checkpoint, "step": model.step} | facts
        units = {name: measure.unit for name, measure in chosen.items()}
        scenes = {
            scene: {name: values[i].tolist() for name, values in scores.items()}
            for i, scene in enumerate(scene_names)
        }
        print(text.to_json(about | {"units": units, "results": rows, "scenes": scenes}))
        return
    print(
        f"{method}, {protocol.scenario.name}, {args.checkpoint} checkpoint (step {model.step}): "
        f"mean of {len(scene_names)} scenes ({args.split})"
    )
    header = [axis, *map(text.heading, chosen.values())]
    labels = cases if args.stress else [f"{gain:g}" for gain in args.gains]
    print(
        text.table(
            header, [[x, *map(row.get, scores)] for x, row in zip(labels, rows, strict=True)]
        )
    )
    if facts:
        print(f"No non-negative spectrum was found for {facts['unmatched']:.2%} of the pixels.")
