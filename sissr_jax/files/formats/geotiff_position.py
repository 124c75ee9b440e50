"""The map position in the tags of a GeoTIFF (OGC 19-008)."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from sissr_jax.files.formats.envi_position import names_a_system
from sissr_jax.files.map_position import MapPosition

logger = logging.getLogger(__name__)

Tags = Mapping[str, str | Sequence[float]]
_SCALE, _TIE_POINTS, _MATRIX = "33550", "33922", "34264"
_KEYS, _DOUBLES, _TEXTS, _RPC = "34735", "34736", "34737", "50844"
TAG_TYPES = dict.fromkeys((_SCALE, _TIE_POINTS, _MATRIX, _DOUBLES, _RPC), "d")
TAG_TYPES |= {_KEYS: "H", _TEXTS: "s"}
_MODEL, _RASTER, _GEOGRAPHIC, _PROJECTED, _CITATION = 1024, 1025, 2048, 3072, 3073
_USER_DEFINED, _PIXEL_IS_POINT = 32767, 2
_WKT_MARK = "ESRI PE String = "  # How GDAL and ArcGIS store a system that has no code.


def read_position(tags: Tags) -> MapPosition | None:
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


def position_tags(position: MapPosition) -> Tags:
    """Returns the tags, and says what they cannot hold."""
    if position.geotiff:
        return position.geotiff
    if not position.transform:
        logger.warning("The map's control points are not kept in TIFF. Use .hdr or .h5 for them.")
        return {}
    left, a, b, top, c, d = position.transform
    tags: dict[str, str | Sequence[float]]
    if b == c == 0 and d < 0:
        tags = {_SCALE: [a, -d, 0], _TIE_POINTS: [0, 0, 0, left, top, 0]}
    else:
        tags = {_MATRIX: [a, b, 0, left, c, d, 0, top, 0, 0, 0, 0, 0, 0, 0, 1]}

    if 0 < position.epsg < _USER_DEFINED:
        geographic = position.wkt.startswith("GEOG") if position.wkt else position.epsg // 1000 == 4
        model, key = (2, _GEOGRAPHIC) if geographic else (1, _PROJECTED)
        last = [key, 0, 1, position.epsg]
    elif position.wkt:
        tags[_TEXTS] = f"{_WKT_MARK}{position.wkt}|".encode("ascii", "replace").decode()
        model, last = _USER_DEFINED, [_CITATION, int(_TEXTS), len(tags[_TEXTS]), 0]
    else:
        if names_a_system(position):
            logger.warning(
                "The map coordinates are kept, but not their coordinate system. "
                "Use .hdr or .h5 to keep it."
            )
        return tags
    return tags | {_KEYS: [1, 1, 0, 3, _MODEL, 0, 1, model, _RASTER, 0, 1, 1, *last]}


def _transform(tags: Tags) -> list[float]:
    matrix, scale, ties = (np.array(tags.get(k, ()), float) for k in (_MATRIX, _SCALE, _TIE_POINTS))
    if matrix.size == 16:
        return matrix[[3, 0, 1, 7, 4, 5]].tolist()
    if scale.size < 2 or ties.size < 6:
        return []
    column, row, _, x, y, _ = ties[:6].tolist()
    width, height = scale[:2].tolist()
    return [x - column * width, width, 0, y + row * height, 0, -height]
