"""NumPy's .npy."""

from pathlib import Path

import numpy as np

from sissr_jax.files.photos.stored import Stored, check_pixels


def read(path: Path) -> Stored:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    if values.ndim >= 2:
        check_pixels(*values.shape[:2])
    return Stored(values[..., None] if values.ndim == 2 else values)
