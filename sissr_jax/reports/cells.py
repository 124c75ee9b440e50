"""A table of formatted cells, which knows the best value of each column."""

import collections
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from sissr_jax import measures

_DECIMALS = {"mrae": 2, "rmse": 4, "sam": 2, "aligned_mrae": 2, "aligned_rmse": 4, "psnr": 2}


class Contender(NamedTuple):
    """A cell whose value competes with those in its column that have the same `contest`."""

    text: str
    value: float
    measure: str
    contest: Hashable


class Table(NamedTuple):
    """Formatted cells, of which the first `labels` columns are text.

    Attributes:
        best: The row and column of each best value.
        note: How to read it.
    """

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    best: set[tuple[int, int]]
    note: str

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        header: list[str],
        rows: Sequence[Sequence[str | Contender]],
        labels: int,
        note: str = "",
    ) -> "Table":
        """Lays the cells out, and finds the best of those that have a rival."""
        contests: dict[Hashable, dict[tuple[int, int], Contender]] = collections.defaultdict(dict)
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if isinstance(cell, Contender):
                    contests[j, cell.contest][i, j] = cell
        best = set()
        for rivals in contests.values():
            measure = next(iter(rivals.values())).measure
            won = are_best([cell.value for cell in rivals.values()], measure)
            best |= {place for place, wins in zip(rivals, won, strict=True) if wins}
        texts = [[cell if isinstance(cell, str) else cell.text for cell in row] for row in rows]
        return cls(name, title, header, texts, labels, best, note)


def are_best(values: Sequence[float], measure: str) -> list[bool]:
    """Tells which values are the best, but for rounding. A lone value beats nothing."""
    known = [value for value in values if not math.isnan(value)]
    best = (min if measures.get(measure).best == "low" else max)(known, default=math.nan)
    return [len(values) > 1 and math.isclose(value, best, rel_tol=1e-6) for value in values]


def decimals(measure: str, size: float) -> int:
    """Returns the decimals that a measure is shown with: its usual ones, or four digits."""
    if measure in _DECIMALS or not 0 < abs(size) < math.inf:
        return _DECIMALS.get(measure, 2)
    return max(3 - math.floor(math.log10(abs(size))), 0)
