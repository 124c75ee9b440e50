"""ESRI's header of a BIL, BIP or BSQ file, translated to the fields of an ENVI header."""

import math
import re
from pathlib import Path

from sissr_jax.errors import InputError

_TYPES = {("u", 1): "1", ("u", 2): "12", ("u", 4): "13", ("s", 2): "2", ("s", 4): "3"}
_TYPES |= {("f", 4): "4", ("f", 8): "5"}
_BYTE_ORDERS = {"i": "0", "lsbfirst": "0", "m": "1", "msbfirst": "1"}


def is_esri(text: str) -> bool:
    """Tells ESRI's header from ENVI's."""
    return not text.startswith("ENVI") and bool(re.search(r"(?im)^\s*(nrows|ncols)\s+\d", text))


def envi_fields(path: Path, text: str) -> dict[str, str]:
    """Returns what the header says. Some scanners add their wavelengths, one on each line."""
    text = text.lower()
    keys = dict(re.findall(r"(?m)^[ \t]*([a-z_]+)[ \t]+(\S+)", text))
    keys = {"nbands": "1", "nbits": "8", "layout": keys.get("interleaving", "bil")} | keys
    size = math.ceil(int(keys["nbits"]) / 8)  # Scanners store 12 or 14 bits in two bytes.
    # Readers disagree on the defaults of these two.
    needed = ["nrows", "ncols"] + ["byteorder"] * (size > 1) + ["pixeltype"] * (size > 2)
    if missing := [key for key in needed if key not in keys]:
        raise InputError(f"The ESRI header {path} lacks {missing[0].upper()}. Add it.")

    no_data = keys.get("nodata", keys.get("nodata_value", "nan"))
    kind = keys.get("pixeltype", "signed" if size > 1 and float(no_data) < 0 else "unsigned")
    order = keys.get("byteorder", "i")
    if (kind[0], size) not in _TYPES or int(keys["nbits"]) < 8 or order not in _BYTE_ORDERS:
        raise InputError(
            f"{path} has {keys['nbits']}-bit {kind} values in byte order {order.upper()}, which "
            "cannot be read. Convert the file with `gdal_translate -of ENVI -ot Float32`."
        )
    _refuse_padding(path, keys, size)
    fields = {"lines": keys["nrows"], "samples": keys["ncols"], "bands": keys["nbands"]}
    fields |= {"data type": _TYPES[kind[0], size], "byte order": _BYTE_ORDERS[order]}
    fields |= {"interleave": keys["layout"], "data ignore value": no_data}
    if "skipbytes" in keys:
        fields["header offset"] = keys["skipbytes"]
    if listed := re.search(r"(?ms)^\s*wavelengths\s(.*?)(wavelengths_end|\Z)", text):
        fields["wavelength"] = listed[1]
    return fields | _position(path, keys)


def _refuse_padding(path: Path, keys: dict[str, str], size: int) -> None:
    row = int(keys["ncols"]) * size
    whole_row = row * int(keys["nbands"])
    unpadded = {"bandgapbytes": [0], "bandrowbytes": [row], "totalrowbytes": [whole_row]}
    if keys["layout"] != "bil":  # Writers fill in either length where the key does not apply.
        unpadded["bandrowbytes"] = unpadded["totalrowbytes"] = [row, whole_row]
    for key, lengths in unpadded.items():
        if key in keys and int(keys[key]) not in lengths:
            raise InputError(
                f"{path} has {key.upper()} {keys[key]}, not {lengths[0]}. Padded or packed rows "
                "cannot be read, so export the file without them."
            )


def _position(path: Path, keys: dict[str, str]) -> dict[str, str]:
    width, height = (float(keys.get(key, keys.get("cellsize", 1))) for key in ("xdim", "ydim"))
    bottom = int(keys["nrows"]) + 1
    anchors = {  # The keys of a point, and its column and row as ENVI counts them.
        ("ulxmap", "ulymap"): (1.5, 1.5),
        ("xllcorner", "yllcorner"): (1, bottom),
        ("xllcenter", "yllcenter"): (1.5, bottom - 0.5),
    }
    fields = {}
    for (x, y), (column, row) in anchors.items():
        if x in keys and y in keys:
            items = ("Arbitrary", column, row, keys[x], keys[y], width, height)
            fields["map info"] = ", ".join(map(str, items))
    system = path.with_suffix(".prj")
    if fields and system.is_file() and "[" in (wkt := system.read_text(errors="replace")):
        fields["coordinate system string"] = " ".join(wkt.split())
    return fields
