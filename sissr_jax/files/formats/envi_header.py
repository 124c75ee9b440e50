"""ENVI's text header, and the data file that goes with it."""

import json
import tempfile
import urllib.parse
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".hyspex", ".bsq", ".bil", ".bip")
DATA_TYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8"}
DATA_TYPES |= {"12": "u2", "13": "u4", "14": "i8", "15": "u8"}
_MAX_BYTES = 2**24


def envi_files(path: Path) -> tuple[Path, Path]:
    """Returns the header and the data file, given either. Those that exist are preferred."""
    if path.suffix.lower() != ".hdr":
        usual = path.with_suffix(".hdr")
        return next(iter(_existing([f"{path}.hdr", usual])), usual), path
    bare = path.with_suffix("")
    new = bare if bare.suffix.lower() in DATA_SUFFIXES else path.with_suffix(".img")
    return path, next(iter(data_files(path)), new)


def data_files(header: Path) -> list[Path]:
    """Returns the files that a reader could take for a header's data."""
    return _existing(header.with_suffix(suffix) for suffix in ("", *DATA_SUFFIXES))


def read_header(path: Path) -> dict[str, str]:
    """Returns a header's fields, with lists as text between commas and without their braces."""
    from spectral.io import envi

    with path.open("rb") as file:
        raw = file.read(_MAX_BYTES)
    text = raw.decode(json.detect_encoding(raw), "replace").lstrip()
    # The parser takes only a path, and reads it in the system's encoding.
    in_ascii = urllib.parse.quote(text, safe=bytes(range(128)).replace(b"%", b""))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (copy := Path(folder, "copy.hdr")).write_bytes(in_ascii.encode())
        try:
            fields = envi.read_envi_header(str(copy))
        except envi.EnviException as error:
            raise InputError(f"{path} is truncated or no ENVI header. Copy it again.") from error
    texts = {key: x if isinstance(x, str) else ", ".join(x) for key, x in fields.items()}
    return {" ".join(k.split()): urllib.parse.unquote(x) for k, x in texts.items() if x.strip(", ")}


def numbers(header: Mapping[str, str], key: str, default: float | None = None) -> np.ndarray:
    """Returns the numbers of a field. One that is missing has the default, or none."""
    if key not in header:
        return np.array([] if default is None else [default])
    try:
        return np.array(header[key].replace(",", " ").split(), float)
    except ValueError:
        raise InputError(f"The header's '{key}' holds more than numbers. Mend it.") from None


def braced(items: Iterable[object]) -> str:
    """Returns a list with a line for each item, since GDAL stops at a line that is too long."""
    return "{\n" + ",\n".join(f" {item}" for item in items) + "}"


def _existing(candidates: Iterable[str | Path]) -> list[Path]:
    """Returns those that are files, with their suffix in either case."""
    found: list[Path] = []
    for candidate in map(Path, candidates):
        for path in (candidate, candidate.with_suffix(candidate.suffix.upper())):
            if path.is_file() and not any(map(path.samefile, found)):
                found.append(path)
    return found
