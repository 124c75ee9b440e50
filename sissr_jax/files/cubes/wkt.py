"""Coordinate systems as version 1 of well-known text, the only one that ENVI headers can hold."""

import math
import re
from collections.abc import Mapping

_METHODS = {  # By their names in EPSG's register, which version 2 uses.
    "Transverse Mercator": "Transverse_Mercator",
    "Lambert Azimuthal Equal Area": "Lambert_Azimuthal_Equal_Area",
    "Lambert Conic Conformal (1SP)": "Lambert_Conformal_Conic_1SP",
    "Lambert Conic Conformal (2SP)": "Lambert_Conformal_Conic_2SP",
    "Lambert Cylindrical Equal Area": "Cylindrical_Equal_Area",
    "Albers Equal Area": "Albers_Conic_Equal_Area",
    "Mercator (variant A)": "Mercator_1SP",
    "Mercator (variant B)": "Mercator_2SP",
    "Popular Visualisation Pseudo Mercator": "Mercator_Auxiliary_Sphere",
    "Polar Stereographic (variant A)": "Polar_Stereographic",
    "Polar Stereographic (variant B)": "Polar_Stereographic",
    "Oblique Stereographic": "Oblique_Stereographic",
    "Sinusoidal": "Sinusoidal",
}
_PARAMETERS = {
    "Latitude of (natural origin|false origin|standard parallel)": "latitude_of_origin",
    "Longitude of (natural |false )?origin": "central_meridian",
    "Latitude of 1st standard parallel": "standard_parallel_1",
    "Latitude of 2nd standard parallel": "standard_parallel_2",
    "Scale factor at natural origin": "scale_factor",
    "False easting|Easting at false origin": "false_easting",
    "False northing|Northing at false origin": "false_northing",
}
_NAME, _NUMBER = r'\[\s*"([^"]*)"', r"\s*,\s*([-+.\deE]+)"
_UNIT = rf"UNIT{_NAME}{_NUMBER}"


def geographic(name: str, datum: str, radius: float, inverse_flattening: float) -> str:
    """Returns a geographic coordinate system. A sphere has an inverse flattening of 0."""
    return (
        f'GEOGCS["{name}",DATUM["{datum}",SPHEROID["{name}",{radius},{inverse_flattening}]],'
        'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
    )


def projected(
    name: str, base: str, method: str, parameters: Mapping[str, float], unit: str = '"metre",1'
) -> str:
    """Returns a projection of a `geographic` system, with its angles in degrees."""
    listed = "".join(f'PARAMETER["{key}",{value:.15g}],' for key, value in parameters.items())
    return f'PROJCS["{name}",{base},PROJECTION["{method}"],{listed}UNIT[{unit}]]'


def to_version_1(wkt: str, epsg: int) -> str:
    """Translates version 2 to version 1, or returns an empty string for an unusual system."""
    if not re.match(r"\s*\w+CRS\s*\[", wkt):
        return wkt
    kind = re.match(rf"\s*(PROJ|GEOG|GEOD)CRS{_NAME}", wkt)
    base = re.search(rf"GEO[GD]CRS{_NAME}", wkt)
    datum = re.search(rf"(?:DATUM|ENSEMBLE){_NAME}", wkt)
    ellipsoid = re.search(rf"ELLIPSOID{_NAME}{_NUMBER}{_NUMBER}(?:\s*,\s*LENGTH{_UNIT})?", wkt)
    meridian = re.search(rf"PRIMEM{_NAME}{_NUMBER}", wkt)
    measure = "LENGTH" if kind and kind[1] == "PROJ" else "ANGLE"
    axis_unit = re.search(measure + _UNIT, wkt.rpartition("CS[")[2])
    if not (kind and base and datum and ellipsoid and axis_unit):
        return ""
    if meridian and float(meridian[2]):
        return ""
    radius = float(ellipsoid[2]) * float(ellipsoid[5] or 1)
    text = geographic(base[1], datum[1].removesuffix(" ensemble"), radius, float(ellipsoid[3]))
    if kind[1] == "PROJ":
        method = re.search(rf"METHOD{_NAME}", wkt)
        parameters = _parameters(wkt, float(axis_unit[2]))
        if not (method and method[1] in _METHODS and parameters):
            return ""
        unit = f'"{axis_unit[1]}",{axis_unit[2]}'
        text = projected(kind[2], text, _METHODS[method[1]], parameters, unit)
    elif axis_unit[1].lower() != "degree" or "DERIVINGCONVERSION" in wkt:
        return ""
    return f'{text[:-1]},AUTHORITY["EPSG","{epsg}"]]' if epsg else text


def _parameters(wkt: str, metres_per_unit: float) -> dict[str, float]:
    """Returns all parameters in degrees and the unit of the axes, or none if one is unknown."""
    found = re.findall(rf"PARAMETER{_NAME}{_NUMBER}\s*,\s*(ANGLE|LENGTH|SCALE){_UNIT}", wkt)
    units = {"ANGLE": math.radians(1), "LENGTH": metres_per_unit, "SCALE": 1}
    parameters = {
        key: round(float(value) * float(factor) / units[kind], 10)
        for name, value, kind, _, factor in found
        for pattern, key in _PARAMETERS.items()
        if re.fullmatch(pattern, name)
    }
    return parameters if len(parameters) == wkt.count("PARAMETER[") else {}
