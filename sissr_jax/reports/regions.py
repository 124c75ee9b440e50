"""The spectra of regions as CSV."""

import os
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.measuring.extraction import RegionSpectra
from sissr_jax.reports.text import write_csv


def check_name(path: Path) -> None:
    """Raises `InputError` if the file's suffix suggests a format other than CSV."""
    if path.suffix.lower() not in (".csv", ".txt"):
        raise InputError(f"Cannot write {path}: the table is a CSV file. End the name in .csv.")


def write_regions(
    path: str | os.PathLike[str], table: RegionSpectra, *, force: bool = False
) -> None:
    """Writes the result of `extract` or `extract_photos` as CSV, with one row for each region.

    A row holds the labels and the mean spectrum, then any colours and standard deviations.
    """
    path = Path(path)
    check_name(path)
    refuse_outputs([path], [], force)
    if table.wavelengths is None:
        bands = [f"band_{number}" for number in range(1, table.mean.shape[1] + 1)]
    else:
        bands = [f"{nm:.7g}" for nm in table.wavelengths]

    labels = {"cube": table.cubes}
    if table.times is not None:
        labels = {"photo": table.cubes, "time": table.times}
    labels["region"] = table.names
    if table.centres is not None:
        labels["x"], labels["y"] = table.centres.round(1).T.tolist()
    labels["pixels"] = table.pixels.tolist()
    header, numbers = [*labels, *bands], [table.mean]
    if table.lab is not None:
        header += ["L*", "a*", "b*"]
        numbers.append(table.lab)
    if table.delta_e is not None:
        header.append("dE00")
        numbers.append(table.delta_e[:, None])
    if table.spread is not None:
        header += [f"sd_{band}" for band in bands]
        numbers.append(table.spread)
    rows = zip(*labels.values(), np.hstack(numbers).astype(np.float32), strict=True)
    write_csv(path, header, ([*texts, *values] for *texts, values in rows))
