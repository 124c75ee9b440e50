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
    from sissr_jax.studies.evaluation import evaluator
    from sissr_jax.training.experiment import Experiment

    record, names = Run.open(args.folder), list(measures.USUAL)
    if args.measures:
        names = list(measures.MEASURES) if args.measures == "all" else args.measures.split(",")
    elif (args.scenario or record.config["scenario"]) == MEASURED:
        names += measures.USUAL_ALIGNED
    chosen = {name: measures.get(name) for name in names}
    model = load_model(
        args.folder, checkpoint=args.checkpoint, method=args.method, backbone=args.backbone
    )
    experiment = Experiment.from_run(record, args.source, args.data, args.scenario)
    protocol, wanted = experiment.protocol(), [args.split]
    splits = [
        experiment.split(s)
        for s in (experiment.builder.info.splits if wanted == ["all"] else wanted)
    ]
    cubes, scene_names = itertools.chain(*splits), [name for s in splits for name in s.names]
    evaluate = evaluator(model.apply, protocol, args.gains, names=names, exposure=args.exposure)
    scores = evaluate(
        model.variables,
        tqdm(cubes, total=len(scene_names), unit="scene", leave=False, disable=None),
    )

    method, axis = args.method or record.config["method"], "exposure" if args.exposure else "gain"
    rows = [
        {axis: gain} | {name: float(values[:, i].mean()) for name, values in scores.items()}
        for i, gain in enumerate(args.gains)
    ]
    if args.json:
        about = {"method": method, "scenario": protocol.scenario.name, "split": args.split}
        about |= {"checkpoint": args.checkpoint, "step": model.step}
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
    print(text.table(header, [[f"{row.pop(axis):g}", *row.values()] for row in rows]))
