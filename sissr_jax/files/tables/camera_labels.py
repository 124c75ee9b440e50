"""Divides the curves of a table among the cameras that its labels name."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from sissr_jax.errors import InputError
from sissr_jax.files.tables.cells import Grid, Table, line_error
from sissr_jax.files.tables.channels import rgb_order
from sissr_jax.files.tables.spectra import SPREAD_WORDS, SpectraTable, spectra_of
from sissr_jax.files.tables.spectra_block import Block, read_block
from sissr_jax.files.tables.wavelength_axis import names_wavelengths

Labels = list[str]
"""One label for each curve."""

_CHANNEL_HEADING = re.compile(r"\W*(ch|chan|channel|band|colou?r|filter)s?([ _]?(name|id))?")
_CAMERA_HEADING = re.compile(
    r"\W*((camera|cam|device|sensor)s?([ _]?(name|id|model))?|name|make|manufacturer|brand|model)"
)
_GAP = r"[\s_:/,.(\[-]+"
_CHANNEL = rf"(?P<channel>[^\W_]+(?:{_GAP}(?i:{'|'.join(sorted(SPREAD_WORDS))}))?)"
_JOINED = (  # "Canon 20D R", "Canon 20D (R)", "Canon 20D R (rel.)" and "R (Canon 20D)"
    re.compile(rf"(?P<camera>.+?){_GAP}{_CHANNEL}[)\]]?"),
    re.compile(rf"(?P<camera>.+?){_GAP}{_CHANNEL} ?[(\[][^(\[]*[)\]]"),
    re.compile(rf"{_CHANNEL}{_GAP}(?P<camera>.+?)[)\]]?"),
)


def split_cameras(table: Table) -> dict[str, SpectraTable]:
    """Returns each camera's curves by its name, which is empty if the table names no camera."""
    if parts := _stacked(table):
        return {camera: spectra_of(read_block(part)) for camera, part in parts.items()}
    block = read_block(table)
    curves = spectra_of(block)
    labels = _headed(block) or _inferred(block, curves.names) or _monochrome(block, curves.names)
    if labels is None:
        return {"": curves}
    cameras, channels = labels
    places: dict[str, list[int]] = {}
    for i, camera in enumerate(cameras):
        places.setdefault(camera, []).append(i)
    found = {}
    for camera, own in places.items():
        names = [channels[i] for i in own]
        if 2 * len(set(names)) <= len(names):
            raise InputError(
                f"{table.source} lists the channels of {camera!r} more than once. Give each camera "
                "a name of its own."
            )
        found[camera] = SpectraTable(names, curves.wavelengths, curves.values[own])
    return found


def _stacked(table: Table) -> dict[str, Table]:
    """Returns each camera's rows of a table headed like `camera,wavelength,R,G,B`."""
    for start, header in enumerate(table.rows):
        if any(cell.number is not None for cell in header):
            break
        heads, rows = [cell.text.lower() for cell in header], table.rows[start + 1 :]
        place = next((i for i, head in enumerate(heads) if _CAMERA_HEADING.fullmatch(head)), None)
        if place is None or not any(map(names_wavelengths, heads)):
            continue
        parts: dict[str, Grid] = {}
        for camera, row in zip(_filled([row[place].text for row in rows]), rows, strict=True):
            parts.setdefault(camera, [header]).append(row)
        if sum(len(own) > 3 for own in parts.values()) > 1:
            return {
                camera: table._replace(rows=[row[:place] + row[place + 1 :] for row in own])
                for camera, own in parts.items()
                if any(cell.number is not None for row in own for cell in row)
            }
    return {}


def _headed(block: Block) -> tuple[Labels, Labels] | None:
    """Returns the cameras and channels under headings such as `name` and `channel`."""
    heads = [cell.text.lower() for cell in block.axis.grid[block.axis.position]]
    columns = list(zip(heads, _label_columns(block), strict=False))
    channels = next((x for head, x in columns if _CHANNEL_HEADING.fullmatch(head)), None)
    parts = [_filled(x) for head, x in columns if _CAMERA_HEADING.fullmatch(head) and any(x)]
    if not (channels and parts):
        return None
    cameras = [" ".join(filter(None, words)) for words in zip(*parts, strict=True)]
    if len(set(cameras)) == len(set(channels)) == len(channels):
        return None  # These are the names of one camera's channels, as in "Band 1, Blue".
    if not cameras[0]:
        cell = block.rows[0][block.axis.places[0]]
        raise line_error(block.table.source, cell, "the first camera has no name", "Add one.")
    return cameras, channels


def _inferred(block: Block, names: Labels) -> tuple[Labels, Labels] | None:
    """Returns the labels under which several cameras have the same channels, preferring RGB."""
    found = [labels for labels in _readings(block, names) if _share_channels(*labels)]
    return max(found, key=lambda labels: bool(rgb_order(_distinct(labels[1]))), default=None)


def _monochrome(block: Block, names: Labels) -> tuple[Labels, Labels] | None:
    """Takes each curve for a camera, if the heading says so and no label is a channel's."""
    is_headed = block.axis.is_row and block.axis.heading.startswith("camera")
    if is_headed and all(names) and not rgb_order(_distinct(names)):
        return names, ["mono"] * len(names)
    return None


def _readings(block: Block, names: Labels) -> Iterator[tuple[Labels, Labels]]:
    """Yields each way to read the labels as a camera and a channel."""
    columns = [labels for labels in _label_columns(block) if len(set(labels)) > 1][-4:]
    for cameras, channels in itertools.permutations(columns, 2):
        yield _filled(cameras), channels
    for pattern in _JOINED:
        matches = list(filter(None, map(pattern.fullmatch, names)))
        if len(matches) == len(names):
            yield [match["camera"] for match in matches], [match["channel"] for match in matches]


def _share_channels(cameras: Labels, channels: Labels) -> bool:
    """Returns whether two or more channels each belong to several cameras."""
    # A table of "R mean" and "R sd" has one camera, whichever word is taken for its name.
    if not all(cameras) or SPREAD_WORDS.intersection(map(str.lower, cameras + channels)):
        return False
    if not rgb_order(_distinct(channels)) and any(map(str.isdecimal, cameras + channels)):
        return False  # These are numbered channels, as in "VIS 1, VIS 2, NIR 1, NIR 2".
    owners = Counter(channel.lower() for _, channel in set(zip(cameras, channels, strict=True)))
    return sum(count > 1 for count in owners.values()) > 1


def _label_columns(block: Block) -> list[Labels]:
    places = range(block.axis.places[0])
    return [[" ".join(row[place].text.split()) for row in block.rows] for place in places]


def _filled(labels: Labels) -> Labels:
    """Repeats each label in the empty cells after it, as merged cells are read."""
    filled = [""]
    for label in labels:
        filled.append(label or filled[-1])
    return filled[1:]


def _distinct(labels: Labels) -> Labels:
    return list(dict.fromkeys(labels))[:32]  # The search for R, G and B is slow among many.
