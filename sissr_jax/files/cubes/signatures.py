"""Recognises a file that is not the cube that its name suggests, so that a message can say so."""

import re
from pathlib import Path

from sissr_jax.errors import InputError

_HDF5 = (".h5", ".hdf5", ".he5", ".nc", ".nc4")
_READ = {  # The first bytes of each format that is read, and the suffixes under which it is.
    rb"II[*+]\0|MM\0[*+]": ("TIFF", (".tif", ".tiff")),
    rb"\x89HDF": ("HDF5", (*_HDF5, ".mat")),
    rb"CDF[\x01\x02\x05]": ("NetCDF", (".nc", *_HDF5)),
    rb"MATLAB 5": ("MATLAB", (".mat",)),
    rb"\x93NUMPY": ("NumPy", (".npy",)),
    rb"v/1\x01": ("OpenEXR", (".exr",)),
    rb"PK\x03\x04.{26}[\w./-]+\.npy": ("NumPy archive", (".npz",)),
}
_PHOTO = "Make a cube of a photo with `sissr reconstruct`, or name a folder of band images."
_GDAL = "That format is not read, so convert it with `gdal_translate -of ENVI`."
_SAVE = "That format is not read, so save the cube as .mat, .npz, .h5, TIFF or ENVI."
_FETCH = "Download the data again."
_NOT_READ = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|....ftyp|IIU\0|P[56]\s": (
        f"an image, not a cube. {_PHOTO}"
    ),
    rb"#\?(RADIANCE|RGBE)": "a Radiance picture, not an ENVI header. Name a spectral cube.",
    rb"\x0e\x03\x13\x01": f"an HDF4 file. {_GDAL}",
    rb"EHFA_HEADER_TAG": f"an ERDAS Imagine file. {_GDAL}",
    rb"\0\0\0\x0cjP  ": f"a JPEG 2000 file. {_GDAL}",
    rb"SIMPLE  =": f"a FITS file. {_GDAL}",
    rb"PDS_VERSION_ID|Object = IsisCube": f"a PDS or ISIS file. {_GDAL}",
    rb"\x5c\x01\0\0|\0\0\x01\x5c": f"an Analyze or NIfTI file. {_SAVE}",
    rb"# Created by Octave|Octave-1-": "in Octave's own format. Save it with `save -v7`.",
    rb"\x80[\x04\x05]\x95.{4}\0{4}": f"a pickle. {_SAVE}",
    rb"PK\x03\x04.{26}[^\0]*data\.pkl": f"a PyTorch file. {_SAVE}",
    rb"##TITLE": "a JCAMP-DX spectrum, not a cube. Name a spectral image.",
    rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!": "an archive, not a cube. Unpack it first.",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`.",
    rb"(?i:\s*<(!doctype )?html)": f"a web page, not a cube. {_FETCH}",
    rb"\Z": f"truncated to an empty file. {_FETCH}",
}


def refuse_other_format(path: Path, *, suffix_is_known: bool) -> None:
    """Refuses a file whose first bytes are those of another format than its suffix names."""
    with path.open("rb") as file:
        start = file.read(256)
    suffix = path.suffix.lower()
    for pattern, (name, suffixes) in _READ.items():
        if re.match(pattern, start, re.DOTALL):
            if name == "TIFF" and not suffix_is_known:  # Raw photos are TIFF files too.
                raise InputError(f"{path} is a raw photo, or a TIFF not named .tif. {_PHOTO}")
            if suffix in suffixes:
                return
            raise InputError(f"{path} is in the {name} format. End its name in {suffixes[0]}.")
    if suffix == ".npz" and start.startswith(b"PK"):
        return
    for pattern, cause in _NOT_READ.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{path} is {cause}")
