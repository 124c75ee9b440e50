"""Reads the cameras in a file, a workbook or a folder, with their channels in the same order."""

import difflib
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sissr_jax.errors import InputError
from sissr_jax.files.tables import parse_each, read_tables, split_choice
from sissr_jax.files.tables.camera_labels import split_cameras
from sissr_jax.files.tables.cells import Table
from sissr_jax.files.tables.channels import (
    channel_names,
    looks_like_camera,
    may_be_rgb,
    select_channels,
)
from sissr_jax.files.tables.sensitivities import read_curves
from sissr_jax.files.tables.spectra import SpectraTable

logger = logging.getLogger(__name__)

_NOT_A_CAMERA = re.compile(
    r"(\.|~\$|__|(read_?me|licen[cs]e|copying|notice|citation|changelog)s?(\b|_)).*"
    r"|.*\.(md|rst|pdf|png|jpe?g|svg|bib|py|ipynb)|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


class Sensitivities(NamedTuple):
    """A camera's curves. `source` says where they are, in a form that selects them."""

    name: str
    source: str
    curves: SpectraTable


def locate(name: str) -> tuple[Path, str]:
    """Splits `FILE:CHOICE` or `FOLDER:CHOICE`."""
    path, choice = split_choice(name)
    for colon in [] if path.exists() else re.finditer(r"(?<=.):(?![/\\])", name):
        if Path(name[: colon.start()]).is_dir():
            return Path(name[: colon.start()]), name[colon.end() :]
    return path, choice


def read_cameras(name: str, channels: str) -> list[Sensitivities]:
    """Returns the cameras of a file or a folder, or the one that follows a colon."""
    path, choice = locate(name)
    channels = channels.strip()
    if path.is_dir():
        cameras = _in_folder(path, channels)
    else:
        cameras, choice = _in_file(path, choice, channels)
    _check_names(cameras)
    first = channel_names(cameras[0].curves)
    if choice:
        cameras = [_choose(path, cameras, choice)]
    cameras = [_with_channels(camera, channels, first) for camera in cameras]
    _compare_channels(cameras)
    return cameras


def _in_folder(folder: Path, channels: str) -> list[Sensitivities]:
    entries = (path for path in folder.iterdir() if not _NOT_A_CAMERA.fullmatch(path.name))
    cameras = []
    for path in sorted(entries, key=lambda path: (path.stem, path.name)):
        if path.is_dir():
            logger.warning("The folder %s is not searched for cameras.", path)
            continue
        found, _ = _in_file(path, "", channels)
        cameras += found if len(found) > 1 else [found[0]._replace(name=path.stem)]
    if not cameras:
        raise InputError(f"{folder} is a folder without cameras. Add one file for each camera.")
    return cameras


def _in_file(path: Path, choice: str, channels: str) -> tuple[list[Sensitivities], str]:
    """Returns the cameras of a file or of the chosen sheet, and what is left of the choice."""
    if curves := read_curves(path):
        return [Sensitivities(path.stem, str(path), curves)], choice
    tables = read_tables(path)
    sheet, _, rest = choice.partition(":")
    if sheet not in tables:
        return _in_tables(path, tables, channels), choice
    cameras = _in_table(tables[sheet], split_cameras(tables[sheet]), sheet)
    return cameras, choice if any(camera.name == choice for camera in cameras) else rest


def _in_tables(path: Path, tables: dict[str, Table], channels: str) -> list[Sensitivities]:
    """Returns the cameras on all sheets, and warns of sheets with other spectra."""
    sheets = parse_each(tables, split_cameras)
    kept = [x for x in sheets if any(map(looks_like_camera, sheets[x].values()))] or list(sheets)
    rgb = [x for x in kept if any(map(may_be_rgb, sheets[x].values()))]
    if len(rgb) == 1 and not channels:
        kept = rgb
    if ignored := [sheet for sheet in sheets if sheet not in kept]:
        logger.warning("These sheets of %s are not used as cameras: %s.", path, ", ".join(ignored))
    cameras = []
    for sheet in kept:
        cameras += _in_table(tables[sheet], sheets[sheet], sheet if len(tables) > 1 else path.stem)
    return cameras


def _in_table(table: Table, found: dict[str, SpectraTable], default: str) -> list[Sensitivities]:
    return [
        Sensitivities(name or default, f"{table.source}:{name}" if name else table.source, curves)
        for name, curves in found.items()
    ]


def _choose(path: Path, cameras: list[Sensitivities], choice: str) -> Sensitivities:
    wanted = " ".join(choice.lower().split())
    found = [camera for camera in cameras if camera.name == choice]
    found = found or [camera for camera in cameras if camera.name.lower() == wanted]
    if len(found) == 1:
        return found[0]
    if found:
        names = _listed(camera.name for camera in found)
        raise InputError(f"In {path}, {choice!r} could be {names}. Use the exact letter case.")
    names_by_key = {camera.name.lower(): camera.name for camera in cameras}
    close = difflib.get_close_matches(wanted, names_by_key, n=len(cameras), cutoff=0)
    close.sort(key=lambda key: wanted not in key)
    names = _listed(names_by_key[key] for key in close[:3])
    raise InputError(f"{path} has no camera {choice!r}. Did you mean {names}?")


def _listed(names: Iterable[str]) -> str:
    return " or ".join(map(repr, names))


def _check_names(cameras: list[Sensitivities]) -> None:
    seen: dict[str, Sensitivities] = {}
    for camera in cameras:
        if (other := seen.setdefault(camera.name, camera)) is not camera:
            raise InputError(
                f"Two cameras are named {camera.name!r}: {other.source} and {camera.source}. "
                "Rename or remove one."
            )


def _with_channels(camera: Sensitivities, channels: str, reference: list[str]) -> Sensitivities:
    """Selects the channels. Unless they are RGB or named, they take the reference's order."""
    curves = select_channels(camera.source, camera.curves, channels)
    if not channels and len(curves.names) == 3:
        curves = curves._replace(names=["R", "G", "B"])
    elif channels.lower() in ("", "all"):
        curves = _ordered_like(reference, curves)
    return camera._replace(curves=curves)


def _compare_channels(cameras: list[Sensitivities]) -> None:
    first = cameras[0]
    for camera in cameras:
        if len(camera.curves.names) != len(first.curves.names):
            raise InputError(
                f"The cameras have different numbers of channels: {first.source} has "
                f"{len(first.curves.names)}, but {camera.source} has {len(camera.curves.names)}. "
                "Remove one, or set camera.channels or --channels to the channels that all have."
            )
    for camera in cameras:
        for one, other in zip(first.curves.names, camera.curves.names, strict=True):
            if one.lower() != other.lower():
                message = "The channel %s of %s takes the place of the channel %s of %s."
                logger.warning(message, other, camera.source, one, first.source)
                return


def _ordered_like(reference: list[str], curves: SpectraTable) -> SpectraTable:
    """Orders the channels that the reference also has like it. The others fill the gaps."""
    own = {name.lower(): i for i, name in enumerate(curves.names)}
    slots = [own.pop(name.lower(), None) for name in reference]
    others = iter(own.values())
    filled = [next(others, None) if slot is None else slot for slot in slots]
    order = [slot for slot in filled if slot is not None] + list(others)
    return SpectraTable([curves.names[i] for i in order], curves.wavelengths, curves.values[order])
