"""Decodes the DNGs that LibRaw cannot read correctly, such as those with opcodes or JPEG XL.

Only the stored samples are kept in memory. They are converted to linear channels one strip at a
time, following chapters 5 and 7 of DNG 1.7.
"""

import functools

import numpy as np
from tifffile import COMPRESSION, PREDICTOR, SAMPLEFORMAT

from sissr_jax.cube import Rows
from sissr_jax.errors import InputError
from sissr_jax.files.images.develop import NEARLY_FULL, StoredPhoto, check_pixels
from sissr_jax.files.images.formats import dng_opcodes
from sissr_jax.files.images.formats.dng_opcodes import Opcode, Step
from sissr_jax.files.images.formats.dng_tags import DngTags
from sissr_jax.files.images.formats.tiff import decoded

_VC5 = 9
_TABLE_LEVELS = 65535
_INTERLEAVING = ("RowInterleaveFactor", "ColumnInterleaveFactor")

_BILINEAR_WEIGHTS = np.outer([1, 2, 1], [1, 2, 1])


def needs_custom_decoder(tags: DngTags) -> bool:
    """Returns whether a DNG must be decoded by `read` instead of LibRaw."""
    if tags.page.compression == _VC5:
        raise InputError(
            "It has GoPro's VC-5 compression, which sissr cannot decode. Convert it to DNG with "
            "Adobe DNG Converter or gpr_tools."
        )
    return bool(
        any(_opcodes(tags))
        or tags.page.sampleformat == SAMPLEFORMAT.IEEEFP
        or tags.page.compression == COMPRESSION.JPEGXL_DNG
        or any(tags.integers(name, 1) != [1] for name in _INTERLEAVING)
        # LibRaw mistakes the range of a linear image whose planes each have their own levels.
        or (not tags.is_cfa and (tags.numbers("BlackLevel")[1:].any() or np.ptp(_white(tags)) > 0))
    )


def read(tags: DngTags) -> StoredPhoto:
    """Returns the active area, with white at 1."""
    image = _Image(tags)
    first, second, third = _opcodes(tags)
    for opcodes, samples in ((first, image.samples), (second, image.active)):
        for opcode in opcodes:
            if opcode.lists_bad_pixels:
                bad = dng_opcodes.bad_pixels(opcode, samples[..., 0])
                _fix_bad_pixels(samples[..., 0], bad)

    values, levels = image.developed(first, second, third), None
    if any(opcode.is_gain for opcode in second + third):
        others = ([opcode for opcode in each if not opcode.is_gain] for each in (second, third))
        levels = image.developed(first, *others)
    # Floats that exceed white, as those of an HDR merge do, have no level at which they clip.
    unbounded = image.samples.dtype.kind == "f" and (image.active > 1.01 * image.white).any()
    full = np.inf if unbounded else NEARLY_FULL
    limit = tags.numbers("LinearResponseLimit", 1)[0]
    return StoredPhoto(
        values,
        tags.sensor(),
        tags.integers("Orientation", 1)[0],
        ceiling=full * (limit if 0.5 < limit < 1 else 1),
        full=full,
        levels=levels,
        colours=image.shape[-1],
    )


def _opcodes(tags: DngTags) -> list[list[Opcode]]:
    return [dng_opcodes.parse(tags.content(f"OpcodeList{digit}")) for digit in "123"]


class _Image:
    """The stored samples, and the tags that convert them to linear channels."""

    def __init__(self, tags: DngTags) -> None:
        self.samples = _samples(tags)
        height, width, planes = self.samples.shape
        self.top, left, bottom, right = tags.integers("ActiveArea", (0, 0, height, width))
        self.columns = slice(left, right)
        self.active = self.samples[self.top : bottom, self.columns]
        height, width, _ = self.active.shape

        self.pattern = _pattern(tags) if tags.is_cfa else None
        self.shape = (height, width, planes if self.pattern is None else self.pattern.max() + 1)
        self.table = tags.numbers("LinearizationTable").astype(np.float32)
        self.white = _white(tags).astype(np.float32)
        tile = (*tags.integers("BlackLevelRepeatDim", (1, 1)), planes)
        black = tags.numbers("BlackLevel", 0)
        black = black.reshape(tile) if black.size == np.prod(tile) else black[None, None, :planes]
        black = black[:, np.arange(width) % black.shape[1]]
        black += tags.numbers("BlackLevelDeltaH", 0)[:, None]
        self.black = black.astype(np.float32)
        self.row_black = np.resize(tags.numbers("BlackLevelDeltaV", 0), height).astype(np.float32)
        highest = self.black.max(axis=(0, 1)) + self.row_black.max()
        if not (self.white > highest).all():
            raise ValueError("its white level is not above its black level")
        self.range = self.white - highest

    def developed(self, first: list[Opcode], second: list[Opcode], third: list[Opcode]) -> Rows:
        """Returns the channels after the three lists of opcodes."""
        read = functools.partial(
            self._channels,
            dng_opcodes.steps(first, self.samples.shape, 1),
            dng_opcodes.steps(second, self.active.shape, _TABLE_LEVELS),
            dng_opcodes.steps(third, self.shape, _TABLE_LEVELS),
        )
        return Rows(self.shape, np.dtype(np.float32), read)

    def _channels(
        self, first: list[Step], second: list[Step], third: list[Step], rows: slice
    ) -> np.ndarray:
        if self.pattern is None:
            channels = self._linear(first, second, rows.start, rows.stop)
            return _apply_steps(third, channels, rows.start)
        (height, width, _), (down, across) = self.shape, self.pattern.shape
        ys = _with_border(rows.start, rows.stop, height, down)
        xs = _with_border(0, width, width, across)
        mosaic = self._linear(first, second, ys.min(), ys.max() + 1)[ys - ys.min(), :, 0]
        mosaic = np.hstack([mosaic[:, xs[:1]], mosaic, mosaic[:, xs[-1:]]])
        channels = _interpolate_colours(mosaic, np.roll(self.pattern, -rows.start, axis=0))
        return _apply_steps(third, channels, rows.start)

    def _linear(self, first: list[Step], second: list[Step], start: int, stop: int) -> np.ndarray:
        strip = self.samples[self.top + start : self.top + stop].astype(np.float32)
        strip = _apply_steps(first, strip, self.top + start)[:, self.columns]
        if self.table.size:
            strip = self.table.take(np.rint(strip).astype(np.int32), mode="clip")
        strip = strip - self.black[np.arange(start, stop) % len(self.black)]
        strip -= self.row_black[start:stop, None, None]
        strip /= self.range
        if self.samples.dtype.kind != "f":
            strip.clip(0, 1, out=strip)
        return _apply_steps(second, strip, start)


def _apply_steps(steps: list[Step], strip: np.ndarray, start: int) -> np.ndarray:
    for step in steps:
        step(strip, start)
    return strip


def _samples(tags: DngTags) -> np.ndarray:
    page = tags.page
    check_pixels(page.imagelength, page.imagewidth)
    if page.samplesperpixel > 4:
        raise ValueError(f"it has {page.samplesperpixel} samples in a pixel")
    if page.bitspersample == 24 and page.predictor != PREDICTOR.NONE:
        raise InputError("Its floats have 24 bits, which sissr cannot decode. Save 16 or 32 bits.")
    samples = decoded(page)
    for axis, name in enumerate(_INTERLEAVING):
        if (factor := tags.integers(name, 1)[0]) > 1:
            stored_order = np.argsort(np.arange(samples.shape[axis]) % factor, kind="stable")
            samples = samples.take(np.argsort(stored_order), axis)

    # Adobe's decoder stretches JPEG XL to 16 bits, and the tags of some files rely on that.
    largest = 2**page.bitspersample - 1
    expected = len(tags.numbers("LinearizationTable")) - 1
    expected = expected if expected > 0 else _white(tags).max()
    is_whole_jxl = page.compression == COMPRESSION.JPEGXL_DNG and samples.dtype == np.uint16
    if is_whole_jxl and samples.max() <= largest < expected:
        return np.linspace(0.5, 65535.5, largest + 1).astype(np.uint16)[samples]
    return samples


def _white(tags: DngTags) -> np.ndarray:
    floats = tags.page.sampleformat == SAMPLEFORMAT.IEEEFP
    return tags.numbers("WhiteLevel", 1 if floats else 2**tags.page.bitspersample - 1)


def _pattern(tags: DngTags) -> np.ndarray:
    """Returns the index of the colour plane at each place of the repeating tile."""
    if tags.integers("CFALayout", 1) != [1] or tags.page.samplesperpixel > 1:
        raise InputError("Its photosites are not on a square grid. Save it as a linear DNG.")
    planes = tags.integers("CFAPlaneColor", (0, 1, 2))
    indices = [planes.index(colour) for colour in tags.integers("CFAPattern")]
    return np.reshape(indices, tags.integers("CFARepeatPatternDim"))


def _interpolate_colours(mosaic: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Demosaics bilinearly, as LibRaw does, but in floats.

    Args:
        mosaic: The samples, with a border of one sample on each side.
        pattern: The repeating tile of colour indices, from the first sample inside the border.
    """
    (down, across), colours = pattern.shape, pattern.max() + 1
    height, width = mosaic.shape[0] - 2, mosaic.shape[1] - 2
    around = np.pad(pattern, 1, mode="wrap")
    channels = np.empty((height, width, colours), np.float32)
    for row, column, colour in np.ndindex(down, across, colours):
        weights = _BILINEAR_WEIGHTS * (around[row : row + 3, column : column + 3] == colour)
        if not weights.any():
            raise InputError("Its colour filter pattern is not supported. Save it as a linear DNG.")
        places = [(1, 1)] if weights[1, 1] else np.argwhere(weights).tolist()
        total = sum(weights[y, x] for y, x in places)
        channels[row::down, column::across, colour] = sum(
            mosaic[row + y : height + y : down, column + x : width + x : across]
            * np.float32(weights[y, x] / total)
            for y, x in places
        )
    return channels


def _with_border(start: int, stop: int, size: int, period: int) -> np.ndarray:
    """Returns the indices from `start - 1` to `stop`, using the same colour beyond an edge."""
    indices = np.arange(start - 1, stop + 1)
    return indices + period * (indices < 0) - period * (indices >= size)


def _fix_bad_pixels(mosaic: np.ndarray, bad: np.ndarray) -> None:
    """Replaces each bad sample of a Bayer mosaic by the mean of good neighbours of its colour."""
    rows, columns = np.nonzero(bad)
    sums, counts = np.zeros((2, len(rows)))
    for down, across in 2 * np.argwhere(_BILINEAR_WEIGHTS) - 2:
        y, x = rows + down, columns + across
        inside = (y >= 0) & (y < bad.shape[0]) & (x >= 0) & (x < bad.shape[1])
        y, x = np.where(inside, y, rows), np.where(inside, x, columns)
        sums += np.where(bad[y, x], 0, mosaic[y, x])
        counts += ~bad[y, x]
    mosaic[rows, columns] = np.where(counts, sums / np.maximum(counts, 1), mosaic[rows, columns])
