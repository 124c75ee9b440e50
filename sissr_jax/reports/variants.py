"""Finds the differences between results, so that only seeds of one experiment share a row."""

import collections
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.config import Plain
from sissr_jax.methods import CLASSICAL
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.registry import names_code, without_folders
from sissr_jax.runs.run import Run
from sissr_jax.studies.result_files import Result

# These have a separate column, affect no score, or are compared by their content.
_NOT_A_VARIANT = {"backbone", "method", "scenario", "seed", "computed_as", "train.micro_batch"}
_NOT_A_VARIANT |= {"data.source", "data.download", "data.rules"}
_OF_A_RECIPE = ("budget", "options", "convention", "train")


class Variant(NamedTuple):
    """The ways in which a result differs from the others.

    Attributes:
        differences: Those from other runs of its backbone, and any in the data or the scoring.
        recipe: The sizes and training settings that its backbone's runs share, and others do not.
    """

    differences: tuple[str, ...]
    recipe: tuple[str, ...]


def variants(results: Sequence[Result]) -> list[Variant]:
    """Returns the variant of each result. A setting that differs is named on both sides."""
    fields, recipes = list(map(_fields, results)), list(map(_recipe, results))
    families, kinds = collections.defaultdict(list), collections.defaultdict(list)
    for result, settings, recipe in zip(results, fields, recipes, strict=True):
        families[_family(result)].append(settings)
        kinds[_kind(result)].append(recipe)
    in_family = {family: _differing(peers) for family, peers in families.items()}
    in_kind = {kind: _differing(peers) for kind, peers in kinds.items()}
    anywhere = [key for key in _differing(fields) if key.partition(".")[0] not in _OF_A_RECIPE]

    found, by_content = [], _content_differences(results)
    for result, settings, recipe, more in zip(results, fields, recipes, by_content, strict=True):
        keys = dict.fromkeys([*in_family[_family(result)], *(k for k in anywhere if k in settings)])
        shared = [key for key in in_kind[_kind(result)] if key in recipe and key not in keys]
        differences = [_describe(key, settings) for key in keys] + more
        found.append(Variant(tuple(differences), tuple(_describe(key, settings) for key in shared)))
    return found


def settings_of(result: Result) -> dict[str, str]:
    """Returns the settings that apply to a result, as its variant would spell them."""
    fields, recipe = _fields(result), _recipe(result)
    keys = [key for key in fields if key in recipe or not key.startswith("train.")]
    return dict(_describe(key, fields).split("=", 1) for key in keys)


def has_unknown_initial_weights(run: Run) -> bool:
    """Returns whether a run started from stored weights without recording their digest."""
    return bool(run.config.train.init_from) and not run.provenance.init_digest


def _describe(key: str, fields: Plain) -> str:
    value = fields.get(key, "default")
    return f"{key.removeprefix('train.')}={'none' if value == '' else value}"


def _differing(peers: Sequence[Plain]) -> list[str]:
    keys = dict.fromkeys(key for fields in peers for key in fields)
    return [key for key in keys if any(fields.get(key) != peers[0].get(key) for fields in peers)]


def _content_differences(results: Sequence[Result]) -> list[list[str]]:
    """Returns each result's differences that no setting shows, such as edited code."""
    cameras = [result.run.camera for result in results]
    hidden = [dict(_contents(result, cameras)) for result in results]
    versions = collections.defaultdict(set)
    for contents in hidden:
        for name, content in contents.items():
            versions[name].add(content)
    sources = {result.cubes: _source(result) for result in results}
    differences = []
    for result, contents in zip(results, hidden, strict=True):
        found = [content for name, content in contents.items() if len(versions[name]) > 1]
        found += _history(result)
        if len(sources) > 1:  # Scores on different cubes must not look comparable.
            found.append(f"on {sources[result.cubes]} {result.cubes[:6]}")
        differences.append(found)
    return differences


def _recipe(result: Result) -> Plain:
    """Returns the settings that shaped the weights, which other backbones may not share."""
    fields, kind = _fields(result), _kind(result)
    if kind == "classical":
        return {"train.pixels": fields["train.pixels"]}
    keys = [key for key in fields if key.partition(".")[0] in _OF_A_RECIPE]
    return {key: fields[key] for key in keys if kind == "trained" and key != "train.pixels"}


def _fields(result: Result) -> Plain:
    """Returns the settings that can distinguish a run. An imported one has no `train` fields."""
    fields = {k: v for k, v in result.run.config.flat().items() if k not in _NOT_A_VARIANT}
    if not result.run.final_step:
        fields = {k: v for k, v in fields.items() if not k.startswith("train.")}
    return {k: without_folders(v) if isinstance(v, str) else v for k, v in fields.items()}


def _contents(result: Result, cameras: Sequence[Camera]) -> Iterator[tuple[object, str]]:
    """Yields each name that can refer to different contents, with a label of its content here."""
    run = result.run
    response = next(other for other in cameras if same_camera(other, run.camera)).response
    settings = vars(run.config.camera) | {"name": without_folders(run.config.camera.name)}
    yield (
        (result.cubes, *settings.values()),
        f"sensitivities {_digest(np.asarray(response).tobytes())}",
    )
    if run.several:
        cameras_used = repr(run.several.fingerprints()).encode()
        yield (result.cubes, "cameras", *settings.values()), f"cameras {_digest(cameras_used)}"
    yield result.cubes, f"{result.scene_count} scenes {_digest(repr(result.scenes).encode())}"
    start = "train.init_from", without_folders(run.config.train.init_from)
    if has_unknown_initial_weights(run):  # The file may have held other weights for each run.
        yield start, f"unrecorded init_from {_digest(bytes(run.folder.resolve()))}"
    else:
        yield start, f"init_from {_digest(run.provenance.init_digest.encode())}"
    for key, value in run.config.flat().items():
        if isinstance(value, str) and key not in ("data.source", "camera.name", "train.init_from"):
            # Code is identified by its digest, and any other file by its path.
            content = run.provenance.code.get(key) or value
            kind = f"{key.removeprefix('train.')} code" if names_code(value) else key
            yield (key, without_folders(value)), f"{kind} {_digest(content.encode())}"


def _history(result: Result) -> list[str]:
    run = result.run
    differences = [f"as {run.config.computed_as}"] if run.config.computed_as else []
    if run.extended_at:
        differences.append(f"extended at {' and '.join(map(str, run.extended_at))}")
    return differences if run.final_step else [*differences, "imported"]


def _kind(result: Result) -> str:
    if result.method in CLASSICAL:
        return "classical"
    return "trained" if result.run.final_step else "imported"


def _family(result: Result) -> tuple[str, str]:
    name = result.method if result.method in CLASSICAL else result.run.config.backbone
    return without_folders(name), _kind(result)


def _source(result: Result) -> str:
    return Path(result.run.config.data.source or result.run.config.data.name).name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:6]
