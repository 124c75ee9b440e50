"""Writes the model of a run to one file."""

import dataclasses
import os
from pathlib import Path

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
    """Writes a model file, which needs no training data, and returns what it holds.

    Args:
        run: The workdir of a training.
        output: The `.npz` file to write.
        checkpoint: `best` on validation, or `last`.
        consistent: Whether the model makes its spectra project back exactly, by default.
        notice: A text file with the terms of the weights.
        force: Whether the file may replace another.
    """
    folder, file = Path(run).expanduser(), Path(output).expanduser()
    terms = Path(notice).expanduser() if notice else None
    refuse_outputs([file], [folder, terms], force)
    if file.suffix.lower() != ".npz":
        raise InputError(f"Cannot export to {file}: a model file is an .npz. Use that suffix.")
    model = _with_seen_scenes(open_model(folder, checkpoint))
    text = terms.read_text("utf-8-sig", errors="replace") if terms else ""
    model = model._replace(consistent=consistent or model.consistent, notice=text or model.notice)
    write_model(file, model)
    return model


def _with_seen_scenes(model: ModelFile) -> ModelFile:
    """An early run does not record all that it has seen, and a file could not find that again."""
    if not model.run:
        return model
    provenance = model.provenance
    if provenance.spectra:
        from sissr_jax.evaluation.surfaces import seen_spectra

        provenance = dataclasses.replace(provenance, spectra=seen_spectra(model))
    elif provenance.scenes is None:
        from sissr_jax.evaluation.reopening import seen_scenes  # It is slow to import.

        provenance = dataclasses.replace(provenance, scenes=seen_scenes(model) or None)
    return model._replace(provenance=provenance)
