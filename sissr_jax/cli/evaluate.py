"""Score a run or any other model on test scenes, at several gains."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

if TYPE_CHECKING:
    from sissr_jax.evaluation.scores import Scores

_INTERVAL_HEADINGS = {"cover": "coverage", "width": "width"}
_OPTIONS = (
    *("split", "measures", "gains", "exposure", "stress", "self_ensemble", "data", "source"),
    *("camera", "scenario", "protocol", "save", "force", "checkpoint", "method", "backbone"),
    *("consistent", "precision", "channels", "stored_code"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("model", metavar="MODEL", help="the workdir of a training, a model file, or photo")
    add(
        "--gains",
        type=arguments.positives,
        help="factors to score at (default: 0.1,0.5,1,2,10; NTIRE: 1)",
    )
    add(
        "--exposure",
        action="store_true",
        help="scale the exposure before the sensor, instead of the image",
    )
    add("--stress", action="store_true", help="run the stress tests instead of the gains")
    add("--consistent", action=switch, help="apply the consistency projection")
    add("--self-ensemble", action="store_true", help="average over the eight flips and rotations")
    add(
        "--measures",
        type=arguments.names,
        default=(),
        help="comma-separated names, all, or FILE.py:NAME",
    )
    add("--protocol", help="whole, ntire2020 or ntire2022 (default: the run's)")
    add(
        "--split",
        default="test",
        choices=("train", "validation", "test", "all"),
        help="default: test",
    )
    add("--checkpoint", default="best", choices=("best", "last"), help="default: best")
    add("--scenario", help="score in another scenario than the run's")
    add(
        "--camera",
        metavar="CAMERAS",
        action="append",
        help="another camera, or a table or folder of several",
    )
    add("--channels", metavar="NAMES", help="the camera's columns, as in R,G,B,NIR or all")
    add("--method", help="use the weights with another method, such as ssr_n or FILE.py:NAME")
    add(
        "--backbone",
        metavar="FILE.py:NAME",
        help="the run's custom backbone, which is then executed",
    )
    add("--data", metavar="NAME", help="score on another data set, or FILE.py:NAME")
    add("--source", metavar="PATH", help="score on other cubes, or on tables of spectra")
    add("--save", metavar="FOLDER", type=Path, help="save each scene's prediction in this folder")
    add("--json", action="store_true", help="print JSON, with each scene's scores")
    arguments.add_stored_code(parser)
    arguments.add_precision(parser)
    arguments.add_force(parser)
    parser.set_defaults(config=None)
    parser.epilog = "Set a field of data, camera, sensor or evaluate with --config.FIELD=VALUE."


def run(args: argparse.Namespace) -> None:
    settings = arguments.settings(args)
    args.camera, *others = args.camera or [None]
    if others:
        raise InputError("--camera is repeated. Pass one table or folder with all the cameras.")

    from sissr_jax import evaluate
    from sissr_jax.reports import text

    scores = evaluate(args.model, settings=settings, **arguments.picked(args, *_OPTIONS))
    if args.json:
        print(text.to_json({"checkpoint": args.checkpoint} | scores.as_dict()))
    elif "spectra" in scores.facts and scores.axis != "camera":
        _print_sets(scores)
    else:
        _print_table(scores, args)


def _print_sets(scores: "Scores") -> None:
    from sissr_jax.reports import text

    counts = cast("dict[str, int]", scores.facts["spectra"])
    rows = [
        [name, count, *(float(values[i, 0]) for values in scores.per_scene.values())]
        for i, (name, count) in enumerate(counts.items())
    ]
    if len(rows) > 1:
        rows.append(["mean", sum(counts.values()), *scores.values()])
    print(f"{scores.facts['method']}, on simulated colours without noise ({scores.facts['split']})")
    print(text.table(["table", "spectra", *_headings(scores)], rows, labels=1))
    print(scores.scale_line)
    for caveat in cast("list[str]", scores.facts["caveats"]):
        print(caveat)


def _print_table(scores: "Scores", args: argparse.Namespace) -> None:
    from sissr_jax.physics.bands import describe
    from sissr_jax.reports import text

    facts = scores.facts
    weights = (
        f"{args.checkpoint} checkpoint (step {facts['step']})" if facts["step"] else "imported"
    )
    print(
        f"{facts['method']}, {facts['scenario']}, {weights}: "
        f"mean of {len(scores.scenes)} scenes ({args.split})"
    )
    rows = [list(row.values()) for row in scores.rows()]
    if scores.axis == "camera":
        _print_cameras(scores)
    else:
        rows = [[case if args.stress else f"{case:g}", *rest] for case, *rest in rows]
        print(text.table([scores.axis, *_headings(scores)], rows))
    print(scores.scale_line)
    if args.save:
        _print_compare_options(scores)
    if facts.get("on_shared_bands"):
        bands = describe(cast("list[float]", facts["wavelengths"]))
        print(f"Scored on the {bands} that the model shares with the cubes.")
    if "cameras" in facts and scores.axis != "camera":
        print(f"Each score is the mean over the cameras ({len(cast('dict', facts['cameras']))}).")
    if args.camera and "cameras" not in facts:
        print(f"Simulated with the camera {args.camera}.")
    if args.self_ensemble:
        print("Averaged over the eight flips and rotations.")
    if facts["precision"] != "float32":
        print(f"The backbone ran in {facts['precision']}.")
    if facts["protocol"] != "whole":
        print(f"Scored by the protocol {facts['protocol']}.")
    if facts["data"] == "patches":
        print("These are the simulated patches scenes. Pass others with --source.")
    if facts["data"] == "folder" and args.source and args.split != "all":
        print(f"That is the {args.split} split of {args.source}. --split all scores every scene.")
    if facts.get("unmatched"):
        print(f"No non-negative spectrum was found for {facts['unmatched']:.2%} of the pixels.")
    for caveat in facts["caveats"]:  # type: ignore[attr-defined]
        print(caveat)


def _print_cameras(scores: "Scores") -> None:
    from sissr_jax.reports import text

    splits = cast("dict[str, str]", scores.facts["cameras"])
    rows = [[name, splits[str(name)], *rest] for name, *rest in map(dict.values, scores.rows())]
    rows.append(["mean", "", *scores.values()])
    unseen = [split == "unseen" for split in splits.values()]
    if any(unseen) and not all(unseen):
        rows.append(["mean", "unseen", *(x[:, unseen].mean() for x in scores.per_scene.values())])
    print(text.table(["camera", "seen in", *_headings(scores)], rows, labels=2))
    for axis in scores.facts.keys() & {"gain", "exposure"}:
        print(f"The {axis} is {scores.facts[axis]:g}.")


def _headings(scores: "Scores") -> list[str]:
    from sissr_jax import measures
    from sissr_jax.reports import text

    return [_INTERVAL_HEADINGS.get(name) or text.heading(measures.get(name)) for name in scores]


def _print_compare_options(scores: "Scores") -> None:
    facts = scores.facts
    print(
        "The saved predictions are in the units of their source. `sissr compare` scores every "
        "pixel and band of them, and uses this scale with these options:"
    )
    for scene, options in cast("dict[str, dict[str, float]]", facts["compare"]).items():
        print(f"  {scene}:", *(f"--{name} {value:.6g}" for name, value in options.items() if value))
