"""A checksum of the content of arrays, whatever container they are stored in."""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike


def checksum(arrays: Mapping[str, ArrayLike]) -> str:
    """Returns the SHA-256 of the names, types, shapes and values, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        if array.ndim == 0:  # A single value may be restored as a Python scalar.
            digest.update(f"{name}={array.item()!r};".encode())
        else:
            digest.update(f"{name}:{array.dtype.name}{array.shape};".encode())
            digest.update(array.tobytes())
    return digest.hexdigest()
