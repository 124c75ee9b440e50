"""Recovers, from the data itself, what earlier releases did not record of a model's training data.

`runs.migration` converts the stored files. This is the part that has to open data sets.
"""

import contextlib
import dataclasses
import hashlib
import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from sissr_jax.config import Config
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.dataset import SPLITS, Dataset
from sissr_jax.data.sets import Split, prepare
from sissr_jax.data.spectrum_fingerprints import are_recorded, extended, has_all_splits
from sissr_jax.data.surfaces import SurfaceDataset, held_out
from sissr_jax.errors import InputError
from sissr_jax.models import Model
from sissr_jax.physics.scenarios import MEASURED
from sissr_jax.registry import names_code
from sissr_jax.runs.model_files import ModelFile
from sissr_jax.runs.provenance import Provenance, SceneFingerprints
from sissr_jax.runs.run import Run

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder
    from sissr_jax.data_builders.folder import Folder

logger = logging.getLogger(__name__)


def full_provenance(model: Model | ModelFile, current: Dataset | None = None) -> Provenance:
    """Returns a model's provenance, completed from `current` or from where its run read data."""
    provenance = model.provenance
    lacks_spectra = provenance.spectra and not has_all_splits(provenance.spectra)
    if lacks_spectra and not isinstance(current, CubeDataset):
        provenance = dataclasses.replace(provenance, spectra=_spectra(model, current))
    if provenance.scenes is None and not isinstance(current, SurfaceDataset):
        provenance = dataclasses.replace(provenance, scenes=_scenes(model, current))
    return provenance


def holds_out_tests(run: Run | None) -> bool:
    """Returns whether a training on a table holds out test spectra. Those of 0.3.0 did not."""
    return run is None or has_all_splits(run.provenance.spectra)


def with_test_scenes(folder: "Folder", earlier: dict[str, str], run: Run) -> "CubeBuilder":
    """Returns a folder as a run of 0.3.0 split it, which recorded no test scenes.

    If the folder still holds the run's cubes, the test scenes are all the others. Otherwise, 0.3.0
    may have noted the splits beside its prepared sets.
    """
    whole = folder.keeping(dict.fromkeys(Split.of(folder, *SPLITS).names, "test") | earlier)
    if whole.info.metadata["digest"] == run.data_digest:
        return whole
    name = hashlib.sha256(bytes(folder.source or Path())).hexdigest()[:16]
    note = Path(folder.data_dir_root, "folder_splits", f"{name}.json")
    return folder.keeping(json.loads(note.read_bytes()) if note.exists() else {})


def _spectra(model: Model | ModelFile, current: Dataset | None) -> str:
    """Adds the validation spectra, which 0.3.0 did not record, by splitting its table again."""
    record = model.provenance.spectra
    with contextlib.suppress(InputError):  # The table may be too small to have been trained on.
        if isinstance(current, SurfaceDataset) and "all" in current.splits:
            splits = held_out(current.splits["all"], "", has_test=False)
            if are_recorded(splits["train"]["own"], record).all():
                return extended(record, splits)
    with contextlib.suppress(InputError):  # The table may be gone.
        if model.run and model.config.method == "surface":
            trained_on = SurfaceDataset.for_training(model.config, has_test=False)
            if trained_on.digest == Run.open(model.run).data_digest:
                return extended(record, trained_on.splits)
    return record


def _scenes(model: Model | ModelFile, current: Dataset | None) -> SceneFingerprints | None:
    """Computes the fingerprints that runs before 0.3.0 lack, if their cubes can still be found."""
    digest = Run.open(model.run).data_digest if model.run else ""
    if isinstance(current, CubeDataset) and current.digest == digest:
        return dataclasses.replace(current, config=model.config).fingerprints()
    if digest and (builder := _find_prepared(digest) or _prepared_again(model.config, digest)):
        return CubeDataset(model.config, model.camera, builder).fingerprints()
    logger.warning("This model does not record its training scenes, so overlap is not checked.")
    return None


def _find_prepared(digest: str) -> "CubeBuilder | None":
    import tensorflow_datasets as tfds  # It is slow to import.

    root = Path(os.environ.get("TFDS_DATA_DIR") or tfds.core.constants.DATA_DIR).expanduser()
    for path in root.glob("*/*/1.0.0/metadata.json"):
        if json.loads(path.read_bytes()).get("digest") == digest:
            return tfds.builder_from_directory(path.parent)
    return None


def _prepared_again(config: Config, digest: str) -> "CubeBuilder | None":
    if names_code(config.data.name):
        return None
    try:
        data = dataclasses.replace(config.data, download=False)
        builder = prepare(data, measured=config.scenario == MEASURED)
    except InputError:
        return None
    return builder if builder.info.metadata["digest"] == digest else None
