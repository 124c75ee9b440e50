"""Where a cube's pixels lie on a map."""

import dataclasses
import re
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class MapPosition:
    """A position in terms that formats share, and in the source's own words.

    Attributes:
        transform: GDAL's six numbers `t`. A pixel's upper left corner lies at
            `(t[0] + t[1] column + t[2] row, t[3] + t[4] column + t[5] row)`. Empty if the source
            has only control points.
        epsg: The code of the coordinate system, or 0.
        wkt: The coordinate system as well-known text, or nothing.
        envi: The fields of the ENVI header that it came from.
        geotiff: The tags of the GeoTIFF that it came from, by their numbers.
    """

    transform: Sequence[float] = ()
    epsg: int = 0
    wkt: str = ""
    envi: Mapping[str, str] = dataclasses.field(default_factory=dict)
    geotiff: Mapping[str, str | Sequence[float]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.transform) not in (0, 6):
            raise ValueError(f"a map transform has 6 numbers, not {len(self.transform)}")
        object.__setattr__(self, "transform", tuple(map(float, self.transform)))
        own_code = re.search(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\]$', self.wkt.strip())
        if own_code and not self.epsg:
            object.__setattr__(self, "epsg", int(own_code[1]))

    def __str__(self) -> str:
        if not self.transform:
            return "control points"
        x, width, _, y, _, height = self.transform
        system = f", EPSG:{self.epsg}" if self.epsg else ""
        return f"corner at ({x:.10g}, {y:.10g}), steps of ({width:g}, {height:g}){system}"
