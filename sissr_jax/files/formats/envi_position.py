"""The map position in an ENVI header, read and written as GDAL does."""

import logging
import math
import re
from collections.abc import Mapping

from sissr_jax.files.map_position import MapPosition

logger = logging.getLogger(__name__)

_WKT = "coordinate system string"
_LISTS = ("map info", _WKT, "projection info", "geo points", "pixel size", "rpc info")
_SINGLE = ("x start", "y start")
_GEOGRAPHIC = {"WGS-84": 4326, "North America 1983": 4269, "North America 1927": 4267}
_UTM = {  # The EPSG code of zone 0, and the number of zones that have a code.
    ("North", "WGS-84"): (32600, 60),
    ("South", "WGS-84"): (32700, 60),
    ("North", "North America 1983"): (26900, 23),
    ("North", "North America 1927"): (26700, 22),
}


def read_position(header: Mapping[str, str]) -> MapPosition | None:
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
    if abs(degrees) == 180:  # GDAL's way to say that south is up.
        transform = (left, width, 0, top, 0, height)
    usual_unit = named.get("units", "meters") in ("meters", "degrees")
    epsg = _epsg(plain) if usual_unit else 0
    return MapPosition(transform, epsg, fields.get(_WKT, ""), fields)


def position_fields(position: MapPosition) -> dict[str, str]:
    """Returns the header's fields, and says what they cannot hold."""
    fields = dict(position.envi) or _translated(position)
    return {key: text if key in _SINGLE else f"{{{text}}}" for key, text in fields.items()}


def names_a_system(position: MapPosition) -> bool:
    """Tells whether the position's ENVI fields name a projection."""
    name = position.envi.get("map info", "").partition(",")[0].strip().lower()
    return name not in ("", "arbitrary")


def _epsg(items: list[str]) -> int:
    name, system = items[0].lower(), [_simple(item) for item in items[7:]]
    for datum, code in _GEOGRAPHIC.items():
        if name == "geographic lat/lon" and system[:1] == [_simple(datum)]:
            return code
    for words, (first, zones) in _UTM.items():
        if name == "utm" and system[1:3] == list(map(_simple, words)):
            zone = int(float(items[7]))
            return first + zone if 1 <= zone <= zones else 0
    return 0


def _simple(word: str) -> str:
    return re.sub(r"\W", "", word.lower())


def _system(epsg: int) -> list[str]:
    """Returns the name of a projection, and what follows the numbers in `map info`."""
    for datum, code in _GEOGRAPHIC.items():
        if epsg == code:
            return ["Geographic Lat/Lon", datum]
    for words, (first, zones) in _UTM.items():
        if 1 <= epsg - first <= zones:
            return ["UTM", str(epsg - first), *words]
    return ["Arbitrary"]


def _translated(position: MapPosition) -> dict[str, str]:
    if not position.transform:
        logger.warning("The map's control points are not kept in ENVI. Use .tif or .h5 for them.")
        return {}
    name, *system = _system(position.epsg)
    left, a, b, top, c, d = position.transform
    width, height, degrees = math.hypot(a, b), math.hypot(c, d), math.degrees(math.atan2(b, a))
    if b == c == 0 and a > 0 and d > 0:
        degrees = 180
    items = [name, 1, 1, left, top, width, height, *system]
    if degrees:
        items.append(f"rotation={degrees}")
    fields = {"map info": ", ".join(map(str, items))}
    if position.wkt:
        fields[_WKT] = " ".join(position.wkt.split())

    written = read_position(fields)
    pairs = zip(written.transform if written else (), position.transform, strict=False)
    if not all(math.isclose(x, y, abs_tol=1e-6 * width) for x, y in pairs):
        logger.warning("ENVI cannot hold a sheared map position. Use .tif or .h5 to keep it.")
        return {}
    if not (system or position.wkt) and (position.epsg or "34735" in position.geotiff):
        logger.warning(
            "The map coordinates are kept, but not their coordinate system (EPSG code: %s). "
            "Use .tif or .h5 to keep it.",
            position.epsg or "none",
        )
    return fields
