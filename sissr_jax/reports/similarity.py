"""The tables, heat maps and plots of `sissr study`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sissr_jax.measures import MEASURES
from sissr_jax.reports import plotting, text
from sissr_jax.studies.similarity import Entry

TITLES = {
    "2a": "Table 2a: PLCC between measures",
    "2b": "Table 2b: SROCC between measures",
    "3a": "Table 3a: PLCC with chroma and lightness",
    "3b": "Table 3b: SROCC with chroma and lightness",
    "ramp": "Grey ramp: the reference rises as the estimate falls",
    "blind_spots": "Blind spots: angles miss a varying gain, and projections miss metamers",
}
FILES = ("study.csv", *(f"table_{t}.png" if t[0].isdigit() else f"{t}.png" for t in TITLES))


class _Grid(NamedTuple):
    rows: list[str]
    columns: list[str]
    values: np.ndarray


def tables(cells: Sequence[Entry]) -> str:
    """Returns all tables as text."""
    parts = []
    for name, title in TITLES.items():
        rows, columns, values = _grid(cells, name)
        digits = ".3f" if name[0].isdigit() else ".4g"
        body = [
            [row, *("" if np.isnan(value) else format(value, digits) for value in line)]
            for row, line in zip(rows, values, strict=True)
        ]
        parts.append(f"{title}\n{text.table(['', *columns], body, labels=1)}")
    return "\n\n".join(parts)


def write(
    cells: Sequence[Entry],
    wavelengths: np.ndarray,
    spectra: np.ndarray,
    wrong: Mapping[str, np.ndarray],
    folder: Path,
) -> None:
    """Writes study.csv and a picture for each table."""
    text.write_csv(folder / "study.csv", Entry._fields, cells)
    for name in ("2a", "2b", "3a", "3b"):
        plotting.save(_heat_map(_grid(cells, name), TITLES[name]), folder / f"table_{name}.png")

    greys, labels, values = _grid(cells, "ramp")
    figure, axes = plotting.flow(len(labels), len(labels), (2.8, 2.6))
    for ax, label, curve in zip(axes, labels, values.T, strict=True):
        ax.plot([float(grey) for grey in greys], curve, marker=".")
        ax.set(xlabel="reference grey", title=text.heading(MEASURES[label.lower()]))
        if "MRAE" in label:
            ax.set_yscale("symlog", linthresh=100)
    figure.suptitle(TITLES["ramp"])
    plotting.save(figure, folder / "ramp.png")

    figure, axes = plotting.flow(len(wrong), 2, (4.8, 3.2), sharey=True)
    for ax, (name, estimates) in zip(axes, wrong.items(), strict=True):
        for colour, index in zip(("C0", "C1"), (0, -1), strict=True):
            ax.plot(
                wavelengths, spectra[index], colour, wavelengths, estimates[index], f"{colour}--"
            )
        ax.set(title=name, xlabel="wavelength (nm)")
    axes[0].legend(["reference", "estimate"])
    figure.suptitle(TITLES["blind_spots"])
    plotting.save(figure, folder / "blind_spots.png")


def _grid(cells: Sequence[Entry], table: str) -> _Grid:
    found = {(cell.row, cell.column): cell.value for cell in cells if cell.table == table}
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    return _Grid(
        rows, columns, np.array([[found.get((r, c), np.nan) for c in columns] for r in rows])
    )


def _heat_map(grid: _Grid, title: str) -> Figure:
    figure, (ax,) = plotting.flow(1, 1, (0.65 * len(grid.columns) + 1, 0.4 * len(grid.rows) + 0.6))
    figure.colorbar(ax.imshow(grid.values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto"))
    ax.set_xticks(range(len(grid.columns)), grid.columns, fontsize="small")
    ax.set_yticks(range(len(grid.rows)), grid.rows, fontsize="small")
    ax.set_title(title)
    for (row, column), value in np.ndenumerate(grid.values):
        if np.isfinite(value):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size="small")
    return figure
