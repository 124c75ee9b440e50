"""Looks up facts in a file of named arrays.

Names are paths, as in `site/reflectance`. An attribute is an array below its owner, as in
`site/reflectance/units`.
"""

import math
import re
from collections.abc import Mapping

import numpy as np

from sissr_jax.files.cube import MAX_BANDS
from sissr_jax.files.formats.stored import LazyArray


class Tree:
    """The arrays of a file, seen from the one that is the cube."""

    def __init__(self, arrays: Mapping[str, LazyArray], name: str, cubes: list[str]) -> None:
        self.arrays, self.name, self._cubes = arrays, name, cubes

    def near(self, pattern: str) -> list[str]:
        """Returns the arrays whose last name matches, nearest first, and none of another cube's."""

        def nearness(key: str, cube: str) -> int:
            return sum(f"{key}/".startswith(f"{group}/") for group in _ancestry(cube))

        found = [
            key
            for key in self.arrays
            if re.fullmatch(pattern, simple_name(key))
            and nearness(key, self.name) == max(nearness(key, cube) for cube in self._cubes)
        ]
        return sorted(found, key=lambda key: (-nearness(key, self.name), key.count("/")))

    def nearest(self, pattern: str) -> str:
        """Returns the first of those, or no name."""
        return next(iter(self.near(pattern)), "")

    def attribute(self, owner: str, pattern: str) -> str:
        """Returns the name of an array's attribute that matches, or no name."""
        own = (key for key in self.arrays if key.rpartition("/")[0] == owner)
        return next((key for key in own if re.fullmatch(pattern, simple_name(key))), "")

    def numbers(self, key: str, limit: int = MAX_BANDS) -> np.ndarray:
        """Returns a list of numbers, which is empty if the array is anything else or missing."""
        array = self.arrays.get(key)
        if array is None or array.dtype.kind not in "fiub" or math.prod(array.shape) > limit:
            return np.empty(0)
        if sum(length > 1 for length in array.shape) > 1:
            return np.empty(0)
        return np.ravel(array.read(()))

    def number(self, key: str, default: float) -> float:
        """Returns one number, even if it is stored as text."""
        values = self.numbers(key)
        return float(values[0]) if values.size else float(self.text(key) or default)

    def texts(self, key: str) -> list[str]:
        """Returns a list of texts, which is empty if the array is anything else or missing."""
        array = self.arrays.get(key)
        if array is None or array.dtype.kind not in "USO" or math.prod(array.shape) > 2**20:
            return []
        values = np.ravel(array.read(())).tolist()
        decoded = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in values]
        return [text.strip() for text in decoded if isinstance(text, str)]

    def text(self, key: str) -> str:
        """Returns one text, or an empty one."""
        return next(iter(self.texts(key)), "")


def _ancestry(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def simple_name(key: str) -> str:
    """Returns the last part of a name, in lower case and without punctuation."""
    return re.sub(r"[\W_]", "", key.rpartition("/")[2].lower())
