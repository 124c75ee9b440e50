"""Camera raw. LibRaw only subtracts the black level, demosaics and applies the orientation."""

import re
from pathlib import Path

import numpy as np
import rawpy
import tifffile

from sissr_jax.errors import InputError
from sissr_jax.files.damage import quiet
from sissr_jax.files.images.capture import Capture, Exposure, capture_of, setting
from sissr_jax.files.images.develop import NEARLY_FULL, StoredPhoto, check_pixels
from sissr_jax.files.images.formats import TIFF_SIGNATURE, dng
from sissr_jax.files.images.formats.dng_tags import DngTags
from sissr_jax.files.images.formats.tiff import opened_exif
from sissr_jax.files.images.sensors import DngCalibration, Sensor, valid_neutral
from sissr_jax.files.images.spaces import to_xyz

_WHITE = 65535
_X_TRANS = (6, 6)
_JPEG_XS = b"\xff\x10\xff\x50"
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's code for each of LibRaw's flips.
_CONVERT = "Convert it with Adobe DNG Converter."


def read(path: Path) -> StoredPhoto:
    with path.open("rb") as opened:
        if not re.match(TIFF_SIGNATURE, opened.read(4)):
            return _by_libraw(path)
    with tifffile.TiffFile(path) as file:
        with opened_exif(path, file, file.pages.first) as exif:
            capture = capture_of(exif)
        if file.pages.first.is_dng:
            tags = DngTags(file)
            if dng.needs_custom_decoder(tags):
                stored = dng.read(tags)
                return stored._replace(capture=capture._replace(orientation=stored.orientation))
            return _by_libraw(path, capture, tags.sensor())
        is_nikon = str(file.pages.first.tags.valueof("Make")).upper().startswith("NIKON")
        if is_nikon and _is_high_efficiency(file):
            raise InputError(
                f"It has Nikon's High Efficiency compression, which sissr cannot decode. {_CONVERT}"
            )
    return _by_libraw(path, capture, is_nikon=is_nikon)


def _is_high_efficiency(file: tifffile.TiffFile) -> bool:
    """Detects Nikon's High Efficiency compression. LibRaw does so only for known cameras."""
    file.filehandle.seek(min(DngTags(file).page.dataoffsets, default=0))
    return file.filehandle.read(len(_JPEG_XS)) == _JPEG_XS


def _by_libraw(
    path: Path, capture: Capture | None = None, tagged: Sensor | None = None, is_nikon: bool = False
) -> StoredPhoto:
    """Decodes a file with LibRaw. Its EXIF and a DNG's sensor data, `tagged`, override LibRaw's."""
    with quiet(), _unpacked(path) as raw:
        if is_nikon and raw.raw_type == rawpy.RawType.Stack and raw.rgb_xyz_matrix.any():
            raise InputError(
                f"It is Nikon's small raw, whose colours the camera has processed. {_CONVERT}"
            )
        sensor, share = _sensor(raw), _linear_share(raw)
        capture = (capture or _capture(raw))._replace(orientation=_ORIENTATIONS[raw.sizes.flip & 7])
        values = raw.postprocess(
            # The other methods choose between directions, and the choice can change with exposure.
            demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
            output_color=rawpy.ColorSpace.raw,
            # Some cameras store balanced channels, as Sony's do at sizes M and S. LibRaw undoes
            # that. With these two settings it scales red and blue down, and not green up.
            user_wb=[1.0, 1.0, 1.0, 0.0],
            highlight_mode=rawpy.HighlightMode.Ignore,
            gamma=(1, 1),
            output_bps=16,
            no_auto_bright=True,
            adjust_maximum_thr=0,  # Otherwise a bright frame's maximum is used as white.
        )
        colours = values.shape[-1]
        scales = getattr(raw, "auto_whitebalance", [1.0] * 4)[:colours]  # Since rawpy 0.26.
        if raw.raw_pattern is not None and raw.raw_pattern.shape == _X_TRANS:
            values[[0, -1]] = values[[1, -2]]  # At the edge, a colour may have no neighbour.
            values[:, [0, -1]] = values[:, [1, -2]]
    if tagged is not None:
        neutral = sensor.neutral if tagged.neutral is None else tagged.neutral
        sensor = Sensor(neutral, tagged.calibrations or sensor.calibrations)
    full = NEARLY_FULL * _WHITE * (np.array(scales) if min(scales) < 1 else 1)
    return StoredPhoto(
        values,
        sensor,
        ceiling=full * share,
        full=full,
        may_saturate_early=tagged is None,
        colours=colours,
        capture=capture,
    )


def _capture(raw: rawpy.RawPy) -> Capture:
    """Returns what LibRaw reads from a file that is not a TIFF. Early versions of rawpy hide it."""
    if (shot := getattr(raw, "other", None)) is None:
        return Capture()
    exposure = Exposure(*map(setting, (shot.shutter_speed, shot.aperture, shot.iso_speed)))
    return Capture(
        exposure=exposure, time=str(shot.timestamp) if shot.timestamp.year > 1970 else ""
    )


def _unpacked(path: Path) -> rawpy.RawPy:
    raw = rawpy.RawPy()
    try:
        with path.open("rb") as file:
            raw.open_buffer(file)
    except rawpy.LibRawFileUnsupportedError:
        raise InputError(
            f"{path} is damaged, or from a camera that LibRaw does not know. Convert it to DNG."
        ) from None
    check_pixels(raw.sizes.raw_height, raw.sizes.raw_width)
    try:
        raw.unpack()
    except rawpy.LibRawFileUnsupportedError:
        raise InputError(f"It has a compression that LibRaw cannot decode. {_CONVERT}") from None
    return raw


def _linear_share(raw: rawpy.RawPy) -> float:
    """Returns the fraction of the white level at which the sensor's linear response may end."""
    black = max(raw.black_level_per_channel)
    limit = min(raw.camera_white_level_per_channel or [raw.white_level])
    share = (limit - black) / max(raw.white_level - black, 1)
    return share if 0.5 < share < 1 else 1


def _sensor(raw: rawpy.RawPy) -> Sensor:
    """Returns the sensor with LibRaw's matrix for the camera, or else with the file's matrix."""
    colours = raw.num_colors
    neutral = valid_neutral(1 / np.array(raw.camera_whitebalance[:colours]))
    from_xyz, embedded = raw.rgb_xyz_matrix[:colours], raw.color_matrix[:, :colours]
    if from_xyz.any():
        return Sensor(neutral, (DngCalibration(from_xyz, np.eye(colours)),))
    if not embedded.any():
        return Sensor(neutral, ())
    forward = to_xyz() @ embedded
    from_xyz = np.linalg.pinv(forward * raw.daylight_whitebalance[:colours])
    return Sensor(neutral, (DngCalibration(from_xyz, np.eye(colours), forward),))
