"""Map positions in ENVI's header and in a GeoTIFF's tags (OGC 19-008), following GDAL."""

import logging
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from sissr_jax.cube import MapPosition
from sissr_jax.files.cubes.wkt import to_version_1

logger = logging.getLogger(__name__)

_WKT = "coordinate system string"
_LISTS = ("map info", _WKT, "projection info", "geo points", "pixel size", "rpc info")
_SINGLE = ("x start", "y start")
_DATUMS = {"WGS-84": 4326, "North America 1983": 4269, "North America 1927": 4267}
_UTM = {  # The EPSG code of zone 0, and the number of zones that have a code.
    ("North", "WGS-84"): (32600, 60),
    ("South", "WGS-84"): (32700, 60),
    ("North", "North America 1983"): (26900, 23),
    ("North", "North America 1927"): (26700, 22),
}
# By EPSG code: the name of a projection, and what follows the numbers in `map info`.
_SYSTEMS = {code: ["Geographic Lat/Lon", datum] for datum, code in _DATUMS.items()} | {
    first + zone: ["UTM", str(zone), *words]
    for words, (first, zones) in _UTM.items()
    for zone in range(1, zones + 1)
}
GeoTiffTags = Mapping[str, str | Sequence[float]]
_SCALE, _TIE_POINTS, _MATRIX = "33550", "33922", "34264"
_KEYS, _DOUBLES, _TEXTS, _RPC = "34735", "34736", "34737", "50844"
TAG_TYPES = dict.fromkeys((_SCALE, _TIE_POINTS, _MATRIX, _DOUBLES, _RPC), "d")
TAG_TYPES |= {_KEYS: "H", _TEXTS: "s"}
_MODEL, _RASTER, _GEOGRAPHIC, _PROJECTED, _CITATION = 1024, 1025, 2048, 3072, 3073
_USER_DEFINED, _PIXEL_IS_POINT = 32767, 2
_WKT_MARK = "ESRI PE String = "  # How GDAL and ArcGIS store a system that has no code.


def from_envi(header: Mapping[str, str]) -> MapPosition | None:
    fields = {key: header[key] for key in _LISTS + _SINGLE if key in header}
    if not fields.keys() & {"map info", "geo points", "rpc info", _WKT}:
        return None
    if _WKT in fields:
        fields[_WKT] = fields[_WKT].replace(", ", ",")
    items = [item.strip() for item in fields.get("map info", "").split(",")]
    plain = [item for item in items if "=" not in item]
    named = dict(item.lower().replace(" ", "").split("=", 1) for item in items if "=" in item)
    if len(plain) < 7:
        return MapPosition(wkt=fields.get(_WKT, ""), envi=fields)

    column, row, x, y, width, height = map(float, plain[1:7])
    degrees = float(named.get("rotation", 0))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    left, top = x - (column - 1) * width, y + (row - 1) * height
    transform = (left, cos * width, sin * width, top, sin * height, -cos * height)
    if abs(degrees) == 180:  # GDAL's convention for an image with south at the top.
        transform = (left, width, 0, top, 0, height)
    usual_unit = named.get("units", "meters") in ("meters", "degrees")
    epsg = _epsg(plain) if usual_unit else 0
    return MapPosition(transform, epsg, fields.get(_WKT, ""), fields)


def to_envi(position: MapPosition) -> dict[str, str]:
    """Returns the header fields for a position, and warns of anything they cannot store."""
    fields = dict(position.envi) or _translated(position)
    return {key: text if key in _SINGLE else f"{{{text}}}" for key, text in fields.items()}


def _epsg(items: list[str]) -> int:
    def simple(words: list[str]) -> list[str]:
        return [re.sub(r"^0+|\.0*$|\W", "", word.lower()) for word in words]

    given = simple([items[0], *items[7:]])
    codes = (code for code, system in _SYSTEMS.items() if simple(system) == given[: len(system)])
    return next(codes, 0)


def _translated(position: MapPosition) -> dict[str, str]:
    if not position.transform:
        logger.warning("The control points are lost in ENVI. Use .tif or .h5 to keep them.")
        return {}
    name, *system = _SYSTEMS.get(position.epsg, ["Arbitrary"])
    left, a, b, top, c, d = position.transform
    width, height, degrees = math.hypot(a, b), math.hypot(c, d), math.degrees(math.atan2(b, a))
    if b == c == 0 and a > 0 and d > 0:
        degrees = 180
    items = [name, 1, 1, left, top, width, height, *system]
    if degrees:
        items.append(f"rotation={degrees}")
    fields = {"map info": ", ".join(map(str, items))}
    if wkt := to_version_1(position.wkt, position.epsg):
        fields[_WKT] = " ".join(wkt.split())

    written = from_envi(fields)
    pairs = zip(written.transform if written else (), position.transform, strict=False)
    if not all(math.isclose(x, y, abs_tol=1e-6 * width) for x, y in pairs):
        logger.warning("ENVI cannot hold a sheared map position. Use .tif or .h5 to keep it.")
        return {}
    if not (system or wkt) and (position.epsg or position.wkt or _KEYS in position.geotiff):
        logger.warning(
            "The map coordinates are kept, but not their coordinate system (EPSG code: %s). "
            "Use .tif or .h5 to keep it.",
            position.epsg or "none",
        )
    return fields


def from_geotiff(tags: GeoTiffTags) -> MapPosition | None:
    if not tags:
        return None
    directory = np.array(tags.get(_KEYS, ()), int)
    entries = directory[4 : len(directory) // 4 * 4].reshape(-1, 4).tolist()
    keys = {key: value for key, place, _, value in entries if place == 0}
    code = keys.get(_GEOGRAPHIC if keys.get(_MODEL) == 2 else _PROJECTED, 0)
    wkt = str(tags.get(_TEXTS, "")).partition(_WKT_MARK)[2].partition("|")[0]

    transform = _transform(tags)
    if transform and keys.get(_RASTER) == _PIXEL_IS_POINT:
        transform[0] -= (transform[1] + transform[2]) / 2
        transform[3] -= (transform[4] + transform[5]) / 2
    return MapPosition(transform, 0 if code == _USER_DEFINED else code, wkt, geotiff=tags)


def from_world_file(text: str) -> tuple[float, ...]:
    """Returns the transform of a world file, which places the centre of the first pixel."""
    a, c, b, d, x, y = map(float, text.replace(",", ".").split()[:6])
    return (x - (a + b) / 2, a, b, y - (c + d) / 2, c, d)


def to_geotiff(position: MapPosition) -> GeoTiffTags:
    """Returns the GeoTIFF tags for a position, and warns of anything they cannot store."""
    if position.geotiff:
        return position.geotiff
    if not position.transform:
        logger.warning("The control points are lost in TIFF. Use .hdr or .h5 to keep them.")
        return {}
    left, a, b, top, c, d = position.transform
    tags: dict[str, str | Sequence[float]]
    if b == c == 0 and d < 0:
        tags = {_SCALE: [a, -d, 0], _TIE_POINTS: [0, 0, 0, left, top, 0]}
    else:
        tags = {_MATRIX: [a, b, 0, left, c, d, 0, top, 0, 0, 0, 0, 0, 0, 0, 1]}

    if 0 < position.epsg < _USER_DEFINED:
        geographic = position.wkt.startswith("GEO") if position.wkt else position.epsg // 1000 == 4
        model, key = (2, _GEOGRAPHIC) if geographic else (1, _PROJECTED)
        last = [key, 0, 1, position.epsg]
    elif position.wkt:
        tags[_TEXTS] = f"{_WKT_MARK}{position.wkt}|".encode("ascii", "replace").decode()
        model, last = _USER_DEFINED, [_CITATION, int(_TEXTS), len(tags[_TEXTS]), 0]
    else:
        projection = position.envi.get("map info", "").partition(",")[0].strip().lower()
        if projection not in ("", "arbitrary"):
            logger.warning(
                "The map coordinates are kept, but not their coordinate system. "
                "Use .hdr or .h5 to keep it."
            )
        return tags
    return tags | {_KEYS: [1, 1, 0, 3, _MODEL, 0, 1, model, _RASTER, 0, 1, 1, *last]}


def _transform(tags: GeoTiffTags) -> list[float]:
    matrix, scale, ties = (np.array(tags.get(k, ()), float) for k in (_MATRIX, _SCALE, _TIE_POINTS))
    if matrix.size == 16:
        return matrix[[3, 0, 1, 7, 4, 5]].tolist()
    if scale.size < 2 or ties.size < 6:
        return []
    column, row, _, x, y, _ = ties[:6].tolist()
    width, height = scale[:2].tolist()
    return [x - column * width, width, 0, y + row * height, 0, -height]
