"""Tables and JSON for a terminal."""

import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `sissr info` prints through this module, and does without JAX.
    from sissr_jax.measures import Measure


def heading(measure: "Measure") -> str:
    """Returns a measure's name, with its unit unless that only repeats the input's."""
    shown = measure.unit in ("%", "dB", "degree", "radian", "nat")
    return f"{measure.label} ({measure.unit})" if shown else measure.label


def table(
    header: Sequence[str], rows: Sequence[Sequence[object]], labels: int | None = None
) -> str:
    """Lays rows out in columns, floats with four digits.

    The first `labels` columns are set to the left; by default, those that hold no float.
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
