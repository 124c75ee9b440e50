"""Write the model of a run to one file, which needs no training data."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, help="the workdir of a training")
    add("-o", "--output", required=True, type=Path, help="such as model.npz")
    add("--checkpoint", default="best", choices=("best", "last"))
    add("--consistent", action="store_true", help="by default, reproduce each pixel exactly")
    add("--notice", type=Path, metavar="FILE", help="a text with the terms of the weights")
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.files.model_files import write_model
    from sissr_jax.models.loading import open_model

    refuse_outputs([args.output], [args.folder, args.notice], args.force)
    notice = args.notice.read_text("utf-8-sig", errors="replace") if args.notice else ""
    model = open_model(args.folder, args.checkpoint)
    if model.run and model.provenance.scenes is None and not model.provenance.spectra:
        from sissr_jax.evaluation.reopening import with_seen_scenes

        model = with_seen_scenes(model)
    consistent = args.consistent or model.consistent
    write_model(args.output, model._replace(consistent=consistent, notice=notice or model.notice))
    size = args.output.stat().st_size / 1e6
    print(f"Wrote {args.output} ({size:.2f} MB), for photos in the encoding {model.encoding}")
