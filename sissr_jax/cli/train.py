"""Train a config, or resume it."""

import argparse
import shlex

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    add = parser.add_argument_group("on several hosts, which share the workdir").add_argument
    add("--distributed", action="store_true", help="join a Slurm, MPI or TPU job")
    add("--coordinator", metavar="HOST:PORT", help="or the address on which process 0 listens")
    add("--count", type=int, help="the number of processes")
    add("--index", type=int, help="the index of this process, from 0")


def run(args: argparse.Namespace) -> None:
    if args.distributed or args.coordinator:
        from sissr_jax.training.cluster import join_cluster

        join_cluster(args.coordinator, args.count, args.index)

    import jax

    from sissr_jax import load_config, measures
    from sissr_jax.config_files import parse_config
    from sissr_jax.data.surfaces import SURFACES, is_library, split_of
    from sissr_jax.registry import names_code
    from sissr_jax.reports import text
    from sissr_jax.training.loop import train_seeds

    config = parse_config(load_config(args.config, arguments.settings(args)))
    (finished,) = train_seeds(config, {args.workdir: config.seed})
    saved, measure = finished.restore(), measures.get(config.train.select)
    if saved.is_validated:
        best = f"{saved.best_score:.4g} at step {saved.best_step} of {saved.step}"
        print(f"Best validation {text.heading(measure)}: {best}")
    else:
        print(f"No scenes were held out, so the weights of step {saved.step} are kept.")
    config = finished.config
    fields = {"backbone": config.backbone, "method": config.method, "data": config.data.name}
    code = [f"--{option}={name}" for option, name in fields.items() if names_code(name)]
    source = config.data.source
    if (
        config.data.name == SURFACES
        and is_library(source)
        and not split_of(source, "test").is_dir()
    ):
        code.append("--source=TABLE_OF_OTHER_SPECTRA")
    # On one host of a TPU slice, JAX would wait for the others.
    is_slice = jax.default_backend() == "tpu" and jax.process_count() > 1
    prefix = "JAX_PLATFORMS=cpu " if is_slice else ""
    command = shlex.join(["sissr", "evaluate", str(args.workdir), *code])
    print(f"Score it with: {prefix}{command}")
