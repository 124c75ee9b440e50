"""HEIC, by libheif."""

from pathlib import Path

import numpy as np
from PIL import Image

from sissr_jax.errors import InputError
from sissr_jax.files.photos import spaces
from sissr_jax.files.photos.stored import Stored, check_pixels


def read(path: Path) -> Stored:
    """libheif makes the turns of irot and imir. The EXIF orientation only repeats them."""
    try:
        import pi_heif
    except ImportError:
        raise InputError(f"{path} is HEIC. To read that, run `pip install pi-heif`.") from None

    file = pi_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixels(*file.size)
    values, info = np.atleast_3d(np.array(file)), file.info  # A view would outlive its memory.
    declared, codes = info.get("icc_profile"), info.get("nclx_profile")
    if not declared and codes:
        pair = codes["color_primaries"], codes["transfer_characteristics"]
        declared = None if set(pair) == {spaces.UNSPECIFIED} else spaces.from_codes(*pair)
    if not declared:
        exif = Image.Exif()
        exif.load(info["exif"] or b"")
        declared = spaces.from_exif(exif) or spaces.SRGB
    white = 2 ** info["bit_depth"] - 1
    return Stored(values, declared, white=white, straight_alpha=not file.premultiplied_alpha)
