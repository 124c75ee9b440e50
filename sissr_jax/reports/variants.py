"""Says what sets results apart, so that only seeds of one and the same experiment share a row."""

import collections
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sissr_jax.config import Plain
from sissr_jax.methods import CLASSICAL
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import names_code
from sissr_jax.studies.names import without_folders
from sissr_jax.studies.result_files import Result

# These have a column of their own, change no score, or are told apart by content.
_NOT_A_VARIANT = {"backbone", "method", "scenario", "seed", "computed_as", "train.micro_batch"}
_NOT_A_VARIANT |= {"data.source", "data.download"}


def variants(results: Sequence[Result]) -> list[list[str]]:
    """Returns the marks of each result: its unusual settings, and what no setting shows."""
    fields = [_fields(result) for result in results]
    peers = collections.defaultdict(list)
    for result, own in zip(results, fields, strict=True):
        peers[_family(result)].append(own)
    cameras = [result.run.camera for result in results]
    hidden = [dict(_hidden(result, cameras)) for result in results]
    readings = collections.defaultdict(set)
    for contents in hidden:
        for name, content in contents.items():
            readings[name].add(content)

    marks = []
    for result, own, contents in zip(results, fields, hidden, strict=True):
        unusual = [key for key in own if _stands_out(key, own, peers[_family(result)])]
        marks.append([f"{key.removeprefix('train.')}={own[key]}" for key in unusual])
        marks[-1] += [content for name, content in contents.items() if len(readings[name]) > 1]
        marks[-1] += _history(result)
    sources = {result.cubes: _source(result) for result in results}
    if len(sources) > 1:  # Scores on different cubes must never pass for comparable.
        for result, own_marks in zip(results, marks, strict=True):
            own_marks.append(f"on {sources[result.cubes]} {result.cubes[:6]}")
    return marks


def _fields(result: Result) -> Plain:
    """Returns the settings that may mark a run. An imported one has no training of ours."""
    fields = {k: v for k, v in result.run.config.flat().items() if k not in _NOT_A_VARIANT}
    if not result.run.final_step:
        fields = {k: v for k, v in fields.items() if not k.startswith("train.")}
    return {k: without_folders(v) if isinstance(v, str) else v for k, v in fields.items()}


def _hidden(result: Result, cameras: Sequence[Camera]) -> Iterator[tuple[object, str]]:
    """Yields each name that may stand for several things, and what it stands for here."""
    run = result.run
    curves = next(other for other in cameras if _are_alike(other, run.camera)).response
    settings = vars(run.config.camera) | {"name": without_folders(run.config.camera.name)}
    yield (result.cubes, *settings.values()), f"curves {_digest(np.asarray(curves).tobytes())}"
    yield result.cubes, f"{result.scene_count} scenes {_digest(repr(result.scenes).encode())}"
    for key, value in run.config.flat().items():
        if isinstance(value, str) and key not in ("data.source", "camera.name"):
            # Code is known by its digest, wherever it lies. Any other file is known by its path.
            content = run.provenance.code.get(key) or value
            kind = f"{key.removeprefix('train.')} code" if names_code(value) else key
            yield (key, without_folders(value)), f"{kind} {_digest(content.encode())}"


def _history(result: Result) -> list[str]:
    run = result.run
    marks = [f"as {run.config.computed_as}"] if run.config.computed_as else []
    if run.extended_at:
        marks.append(f"extended at {' and '.join(map(str, run.extended_at))}")
    return marks if run.final_step else [*marks, "imported"]


def _family(result: Result) -> tuple[str, bool]:
    name = result.method if result.method in CLASSICAL else result.run.config.backbone
    return without_folders(name), bool(result.run.final_step)


def _stands_out(key: str, own: Plain, peers: list[Plain]) -> bool:
    """Tells whether a value is not the one that most peers have, alone."""
    counts = collections.Counter(repr(fields.get(key)) for fields in peers)
    alike = counts.pop(repr(own[key]))
    return any(count >= alike for count in counts.values())


def _are_alike(one: Camera, other: Camera) -> bool:
    """A fitted camera differs between machines by its rounding."""
    same_bands = np.shape(one.response) == np.shape(other.response)
    return same_bands and np.allclose(one.response, other.response, 1e-4, 1e-9)


def _source(result: Result) -> str:
    return Path(result.run.config.data.source or result.run.config.data.name).name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:6]
