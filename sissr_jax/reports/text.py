"""Formats results as terminal tables, JSON and CSV, with names escaped where needed."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sissr_jax.files.atomic import replacing

if TYPE_CHECKING:  # `sissr info` prints through this module, and must not load JAX.
    from sissr_jax.measures import Measure


def heading(measure: "Measure") -> str:
    """Returns a measure's name, with its unit unless that only repeats the input's."""
    shown = measure.unit in ("%", "dB", "degree", "radian", "nat")
    return f"{measure.label} ({measure.unit})" if shown else measure.label


def table(
    header: Sequence[str], rows: Sequence[Sequence[object]], labels: int | None = None
) -> str:
    """Returns rows as aligned columns, with floats rounded to four significant digits.

    The first `labels` columns are left-aligned. By default, all columns without floats are.
    """
    cells = [[f"{v:#.4g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    numeric = [any(isinstance(row[i], float) for row in rows) for i in range(len(header))]
    sides = [">" if (n if labels is None else i >= labels) else "<" for i, n in enumerate(numeric)]
    return "\n".join(
        "  ".join(f"{c:{s}{w}}" for c, s, w in zip(line, sides, widths, strict=True)).rstrip()
        for line in (header, *cells)
    )


def to_json(value: object) -> str:
    """Returns strict JSON: NaN becomes null, and an infinity "Infinity" or "-Infinity"."""
    return json.dumps(_finite(value), indent=2, allow_nan=False)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]", cell) else cell

    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(inert, row) for row in (header, *rows))
