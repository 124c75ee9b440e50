"""Writes the model of a run to one file."""

import os
from pathlib import Path

from sissr_jax.data.migration import full_provenance
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.models.loading import open_model
from sissr_jax.runs.model_files import ModelFile, write_model


def export_model(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    checkpoint: str = "best",
    consistent: bool = False,
    notice: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> ModelFile:
    """Writes a model file, which needs no training data, and returns its content.

    Args:
        run: The workdir of a training.
        output: The `.npz` file to write.
        checkpoint: `best` on validation, or `last`.
        consistent: Whether the model applies the consistency projection by default.
        notice: A text file with the licence terms of the weights.
        force: Whether to overwrite an existing file.
    """
    folder, file = Path(run).expanduser(), Path(output).expanduser()
    terms = Path(notice).expanduser() if notice else None
    refuse_outputs([file], [folder, terms], force)
    if file.suffix.lower() != ".npz":
        raise InputError(f"Cannot export to {file}: a model file is an .npz. Use that suffix.")
    model = open_model(folder, checkpoint)
    text = terms.read_text("utf-8-sig", errors="replace") if terms else ""
    model = model._replace(consistent=consistent or model.consistent, notice=text or model.notice)
    if model.run:
        model = model._replace(provenance=full_provenance(model))
    write_model(file, model)
    return model
