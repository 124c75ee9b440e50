"""Map positions by the CF conventions: coordinate variables and a grid mapping."""

import logging
import re

import numpy as np

from sissr_jax.cube import MapPosition
from sissr_jax.files.cubes import wkt
from sissr_jax.files.cubes.array_tree import ArrayTree, simple_name
from sissr_jax.files.cubes.lazy_arrays import Dimension

logger = logging.getLogger(__name__)

_EAST = r"degrees?_?e(ast)?|longitude|lon"
_NORTH = r"degrees?_?n(orth)?|latitude|lat"
_METRES_IN = {"": 1, "m": 1, "metre": 1, "meter": 1, "km": 1000}
_METRES_IN |= {"kilometre": 1000, "kilometer": 1000}
_METHODS = {  # With no standard parallel, with one, and with two.
    "transverse_mercator": ("Transverse_Mercator", "", ""),
    "lambert_azimuthal_equal_area": ("Lambert_Azimuthal_Equal_Area", "", ""),
    "lambert_conformal_conic": ("", "Lambert_Conformal_Conic_2SP", "Lambert_Conformal_Conic_2SP"),
    "lambert_cylindrical_equal_area": ("", "Cylindrical_Equal_Area", ""),
    "albers_conical_equal_area": ("", "Albers_Conic_Equal_Area", "Albers_Conic_Equal_Area"),
    "mercator": ("Mercator_1SP", "Mercator_2SP", ""),
    "polar_stereographic": ("Polar_Stereographic", "Polar_Stereographic", ""),
    "sinusoidal": ("Sinusoidal", "", ""),
}
_PARAMETERS = {
    "latitude_of_origin": "latitudeofprojectionorigin",
    "central_meridian": "longitudeof(centralmeridian|projectionorigin)|straightverticallongitude.*",
    "scale_factor": "scalefactorat(centralmeridian|projectionorigin)",
    "false_easting": "falseeasting",
    "false_northing": "falsenorthing",
}


def read(tree: ArrayTree, rows: Dimension, columns: Dimension) -> MapPosition | None:
    """Returns the position of a cube whose rows and columns have evenly spaced map coordinates."""
    mapping = _mapping(tree, columns)
    in_degrees = _is(tree, columns, _EAST) and _is(tree, rows, _NORTH)
    if not (mapping or in_degrees or _is(tree, columns, "projection_x_coordinate")):
        return None
    x, y = (tree.unpacked(axis.scale, limit=2**20) for axis in (columns, rows))
    if min(x.size, y.size) < 2:
        return None
    if not (_is_even(tree, columns, x) and _is_even(tree, rows, y)):
        logger.warning("The map coordinates are not evenly spaced, so the position is ignored.")
        return None

    unit = tree.text(tree.attribute(columns.scale, "units")).lower().removesuffix("s")
    metres = _METRES_IN.get(unit)
    text = _system(tree, mapping, metres) if mapping else ""
    if metres and not re.search("kilomet", text, re.IGNORECASE):
        x, y = x * metres, y * metres
    width, height = (x[-1] - x[0]) / (x.size - 1), (y[-1] - y[0]) / (y.size - 1)
    transform = (x[0] - width / 2, width, 0, y[0] - height / 2, 0, height)
    return MapPosition(transform, 4326 if in_degrees and not mapping else 0, text)


def _mapping(tree: ArrayTree, columns: Dimension) -> str:
    """Returns the variable of the grid mapping, which is named as `crs` or as `crs: x y ...`."""
    name = tree.text(tree.attribute(tree.name, "gridmapping"))
    for mapping, coordinates in re.findall(r"(\S+):\s*((?:[^\s:]+(?:\s+|$))*)", name):
        if simple_name(columns.scale) in map(simple_name, coordinates.split()):
            name = mapping
    return name and tree.nearest(simple_name(name))


def _is(tree: ArrayTree, axis: Dimension, pattern: str) -> bool:
    """Returns whether the name, unit or standard name of an axis's coordinates matches."""
    if not axis.scale:
        return False
    texts = [tree.text(tree.attribute(axis.scale, key)) for key in ("units", "standardname")]
    return any(re.fullmatch(pattern, text.lower()) for text in (*texts, simple_name(axis.scale)))


def _is_even(tree: ArrayTree, axis: Dimension, centres: np.ndarray) -> bool:
    """Returns whether steps are even, to within a tenth of a step or float32 rounding."""
    even, step = np.linspace(centres[0], centres[-1], centres.size, retstep=True)
    is_single = tree.arrays[axis.scale].dtype.str[1:] == "f4"
    rounding = np.spacing(np.abs(centres).max().astype(np.float32)) if is_single else 0
    return bool(step and np.abs(centres - even).max() <= max(abs(step) / 10, rounding))


def _system(tree: ArrayTree, mapping: str, metres: int | None) -> str:
    """Returns a grid mapping's well-known text, built from its parameters if it has none."""

    def number(pattern: str, default: float = 0) -> float:
        return tree.number(tree.attribute(mapping, pattern), default)

    if text := tree.text(tree.attribute(mapping, "crswkt|spatialref")):
        return text
    name = tree.text(tree.attribute(mapping, "gridmappingname"))
    radius, flattening = number("semimajoraxis|earthradius"), number("inverseflattening")
    minor = number("semiminoraxis", radius)
    if not radius:
        radius, flattening = 6378137, 298.257223563  # WGS 84, which GDAL assumes too.
    elif not flattening and minor != radius:
        flattening = radius / (radius - minor)
    datum = tree.text(tree.attribute(mapping, "horizontaldatumname")) or "unknown"
    base = wkt.geographic("unknown", datum, radius, flattening)

    parallels = tree.numbers(tree.attribute(mapping, "standardparallel"))[:2].tolist()
    method = _METHODS.get(name, ("", "", ""))[len(parallels)]
    if not number("longitudeofprimemeridian"):
        if name == "latitude_longitude":
            return base
        if method and metres:
            found = {key: number(pattern, np.nan) for key, pattern in _PARAMETERS.items()}
            parameters = {
                key: value * metres if key.startswith("false") else value
                for key, value in found.items()
                if not np.isnan(value)
            }
            return wkt.projected("unknown", base, method, parameters | _named(method, parallels))
    logger.warning("The map coordinates are kept, but not their coordinate system (%s).", name)
    return ""


def _named(method: str, parallels: list[float]) -> dict[str, float]:
    """Returns the standard parallels as the parameters of a method."""
    if not parallels:
        return {}
    if method == "Polar_Stereographic":
        return {"latitude_of_origin": parallels[0]}
    second = {"standard_parallel_2": parallels[-1]} if "Conic" in method else {}
    return {"standard_parallel_1": parallels[0]} | second
