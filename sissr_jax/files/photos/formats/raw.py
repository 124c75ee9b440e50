"""Camera raw. LibRaw only takes off the black level, demosaics and turns the image upright."""

from pathlib import Path

import numpy as np
import rawpy
import tifffile

from sissr_jax.errors import InputError
from sissr_jax.files.damage import quiet
from sissr_jax.files.photos.develop import StoredPhoto, check_pixels
from sissr_jax.files.photos.spaces import LINEAR, Space, to_xyz

_WHITE = 65535
_X_TRANS = (6, 6)
_NEARLY_FULL = 0.995  # A full photosite reads a little differently from one to the next.


def read(path: Path) -> StoredPhoto:
    with quiet(), _open(path) as raw:
        check_pixels(raw.sizes.raw_height, raw.sizes.raw_width)
        ceiling = _NEARLY_FULL * _WHITE * _full_share(raw)
        space = _as_shot(raw, path)
        values = raw.postprocess(
            # The other methods choose between directions, and may choose anew at another exposure.
            demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
            output_color=rawpy.ColorSpace.raw,
            user_wb=[1.0] * 4,
            gamma=(1, 1),
            output_bps=16,
            no_auto_bright=True,
            adjust_maximum_thr=0,  # Else a bright frame's own maximum is taken for white.
        )
        if raw.raw_pattern is not None and raw.raw_pattern.shape == _X_TRANS:
            values[[0, -1]] = values[[1, -2]]  # On the rim, a colour may have no neighbour.
            values[:, [0, -1]] = values[:, [1, -2]]
    return StoredPhoto(values, space, ceiling=ceiling, colours=values.shape[-1])


def _open(path: Path) -> rawpy.RawPy:
    raw = rawpy.RawPy()
    try:
        with path.open("rb") as file:
            raw.open_buffer(file)
    except rawpy.LibRawFileUnsupportedError:
        raise InputError(
            f"{path} is damaged, or from a camera that LibRaw does not know. Convert it to DNG."
        ) from None
    return raw


def _full_share(raw: rawpy.RawPy) -> float:
    """Some sensors fill up below the white level, and their files say where."""
    black = max(raw.black_level_per_channel)
    full = min(raw.camera_white_level_per_channel or [raw.white_level])
    share = (full - black) / max(raw.white_level - black, 1)
    return share if 0.5 < share < 1 else 1


def _as_shot(raw: rawpy.RawPy, path: Path) -> Space:
    colours = raw.num_colors
    if colours == 1:
        return LINEAR._replace(gains=np.ones(3))
    balances = (raw.camera_whitebalance, raw.daylight_whitebalance, [1.0] * 4)
    candidates = (np.array(balance[:colours]) for balance in balances)
    gains = next(gains for gains in candidates if np.isfinite(gains).all() and gains.min() > 0)
    return LINEAR._replace(matrix=_to_srgb(raw, path), gains=gains / gains.min())


def _to_srgb(raw: rawpy.RawPy, path: Path) -> np.ndarray:
    """Chooses as LibRaw does: a DNG's own matrix, else the one it knows for that camera."""
    own, from_xyz = raw.color_matrix[:, : raw.num_colors].T, raw.rgb_xyz_matrix[: raw.num_colors]
    if own.any() and (not from_xyz.any() or _is_dng(path)):
        return own
    if not from_xyz.any():
        return np.eye(raw.num_colors, 3)
    from_srgb = from_xyz @ to_xyz()
    return np.linalg.pinv(from_srgb / from_srgb.sum(axis=1, keepdims=True)).T


def _is_dng(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as file:
            return file.pages.first.is_dng
    except tifffile.TiffFileError:
        return False
