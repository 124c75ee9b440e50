"""Finds the row or the column of a table that holds its wavelengths."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables.cells import Cell, Grid, OtherContentError, Table, is_word, transposed
from sissr_jax.files.wavelengths import (
    LENGTH_UNIT,
    MICROMETRES,
    are_consecutive,
    are_indices,
    one_in_nm,
    plain_units,
)

_HEADER_LINES = 200  # The number of rows and columns that are searched for the wavelengths.
MIN_NM, MAX_NM = 100.0, 30_000.0  # The range of plausible wavelengths.

_WAVELENGTH_HEADING = re.compile(
    rf"\W*(wave(?! ?n)|wellenl|lambda|λ|wv?l(\b|_))\D*"
    rf"|\D*[(\[]{LENGTH_UNIT}[)\]]|\W*{LENGTH_UNIT}\W*"
)
_OTHER_HEADING = re.compile(
    r"\W*((pixels?|px)(\W*(no|nr|number|index))?\W*|(wave ?number|raman shift|fwhm).*|cm\^?-1\W*)"
)
_ID_HEADING = re.compile(r"(.*[ _]|sample)?(id|ident\w*|no|nr|number|name|sample|patch)\W*")
# Labels such as `SPECTRAL_NM380`, `SPEC_380`, `nm380` or `R_380`.
_SPECTRAL_FIELD = re.compile(r"((spectral|spectrum|spec|r)[_ ]?(nm|dec|pct)?|nm)[_ ]?#(_?nm)?")
_NUMBER = r"\d+(?:[.,]\d+)?"
_WITH_UNIT = re.compile(rf"(?<![\d.,])({_NUMBER})[ _(\[]{{0,2}}({LENGTH_UNIT})(?![a-z])")
_IN_A_NAME = re.compile(rf"[^\W\d]\D*({_NUMBER})\D*")


class Axis(NamedTuple):
    """The wavelengths of a table, which are at `places` in `grid[position]`.

    The grid is transposed if they run down a column, so that each of its rows is a spectrum.

    Attributes:
        is_row: Whether they run along a row of the file.
        words: The text around the number in each label, such as `spectral data #[nm]`.
        heading: The last word before the first wavelength, in lower case.
        is_stated: Whether the heading or the labels say that these are wavelengths.
    """

    grid: Grid
    is_row: bool
    position: int
    places: np.ndarray
    wavelengths: np.ndarray
    words: str
    heading: str
    is_stated: bool

    def label(self, band: int) -> Cell:
        """Returns the cell that holds a band's wavelength."""
        return self.grid[self.position][self.places[band]]

    @property
    def has_fields(self) -> bool:
        """Whether the labels are CGATS spectral fields."""
        return bool(_SPECTRAL_FIELD.fullmatch(self.words))


def find_axis(table: Table) -> Axis:
    """Returns the likelier of the best row and the best column of wavelengths."""
    top = [cell for row in table.rows[:_HEADER_LINES] for cell in row if cell.number is None]
    in_micrometres = _mentions_micrometres(top)
    numbers = np.array([[cell.number for cell in row] for row in table.rows], float, ndmin=2)
    found = []
    for is_row in (True, False):
        grid, values = (table.rows, numbers) if is_row else (transposed(table.rows), numbers.T)
        found += _best_runs(list(_candidates(grid, is_row, values, in_micrometres)))
    found = sorted((x for x in found if x.is_stated or in_order(x.wavelengths)), key=_evidence)
    if len(found) > 1 and _evidence(found[-1]) == _evidence(found[-2]):
        first, second = (axis.label(0) for axis in found[-2:])
        raise InputError(
            f"In {table.source}, the wavelengths could start at {first.text!r} on line "
            f"{first.line} or at {second.text!r} on line {second.line}. Add nm after each one."
        )
    if found:
        return found[-1]
    headings = (cell for cell in top if names_wavelengths(plain_units(cell.text)))
    if heading := next(headings, None):
        raise OtherContentError(
            f"{table.source}, line {heading.line}: {heading.text!r} is not followed by three or "
            f"more numbers from {MIN_NM:g} to {MAX_NM:g} nm. Check their unit, and that "
            "all lines use the same separator."
        )
    raise OtherContentError(
        f"{table.source} has no wavelengths. List them in order in a row or a column, with the "
        "heading 'Wavelength (nm)' or 'Wavelength (um)'."
    )


def in_order(numbers: np.ndarray) -> bool:
    """Returns whether numbers rise or fall, allowing for a few damaged values."""
    steps = np.diff(numbers)
    return len(steps) > 1 and bool(max(np.mean(steps > 0), np.mean(steps < 0)) >= 0.8)


def _candidates(
    grid: Grid, is_row: bool, numbers: np.ndarray, in_micrometres: bool
) -> Iterator[Axis]:
    """Yields every run of labels that could be wavelengths, in whatever order they are."""
    is_number = np.isfinite(numbers)
    counts, has_large = is_number.sum(axis=0), np.sum(numbers >= MIN_NM, axis=1) >= 3
    for index, cells in enumerate(grid[:_HEADER_LINES]):
        texts = [plain_units(cell.text) for cell in cells if cell.number is None and cell.text]
        has_hint = in_micrometres or len(texts) >= 3 or any(map(names_wavelengths, texts))
        if not (has_large[index] or has_hint):
            continue
        has_values = counts - is_number[index] > 0
        wordings = _numbers_by_wording(cells)
        for (words, found), factor in itertools.product(wordings.items(), (1, 1000)):  # nm or um
            places = _find_run(found, has_values, factor)
            if len(places) < 3:
                continue
            nm = np.round([factor * found[place] for place in places], 6)
            heading = heading_of(cells[: places[0]])
            has_units = all(_WITH_UNIT.search(plain_units(cells[i].text)) for i in places[:2])
            is_stated = has_units or names_wavelengths(heading)
            if words:  # Samples have such names too, as in "LED 450 nm" or "scan_450".
                is_stated = bool(_SPECTRAL_FIELD.fullmatch(words))
                is_possible = factor == 1 and (has_units or is_stated or _spans_visible(nm))
                is_possible &= is_stated or in_order(nm)
            elif names_other_axis(heading) and not (is_row and "pix" in heading):
                is_possible = False  # But in a header row, "pixel" labels the spectra's names.
            elif factor == 1000:
                is_implied = in_micrometres and nm.max() <= MAX_NM
                is_possible = (is_stated or is_implied) and not (has_units or "nm" in heading)
            else:
                nm /= 10 if "angstrom" in heading and not has_units else 1
                is_possible = is_stated or nm.max() >= 300
            if is_possible:
                yield Axis(grid, is_row, index, places, nm, words, heading, is_stated)


def _find_run(found: dict[int, float], has_values: np.ndarray, factor: int) -> np.ndarray:
    """Returns the positions of the labels that belong to the run of wavelengths.

    The run consists of the unbroken stretches that rise or fall and have values beside them, and
    any stretch that continues them. This excludes numbers in prose or in a calibration block.
    """
    places, nm = np.array(list(found)), factor * np.array(list(found.values()))

    def counts(part: np.ndarray) -> bool:
        return len(part) > 2 and are_indices(nm[part] / factor, "")

    def is_plausible(part: np.ndarray) -> bool:
        return len(part) >= 3 and MIN_NM <= np.median(nm[part]) <= MAX_NM and not counts(part)

    valued = np.flatnonzero(has_values[places])
    stretches = np.split(valued, np.flatnonzero(np.diff(places[valued]) > 1) + 1)
    valid = [part for part in stretches if is_plausible(part) and in_order(nm[part])]
    if not valid:
        whole = valued if len(valued) >= 3 else np.arange(len(places))
        return places[whole] if is_plausible(whole) else places[:0]
    kept = np.concatenate(valid)
    step = np.median(np.diff(nm[max(valid, key=len)]))
    for part in stretches[::-1] + stretches:  # Outwards from the valid ones, in both directions.
        leap = nm[kept[0]] - nm[part[-1]] if part[0] < kept[0] else nm[part[0]] - nm[kept[-1]]
        if kept[0] < part[0] < kept[-1] or (0 < leap / step <= 5 and not counts(part)):
            kept = np.union1d(kept, part)
    return places[kept]


def _best_runs(candidates: list[Axis]) -> list[Axis]:
    """Returns the likeliest run, or the first among equals, and any that cannot be ruled out."""

    def may_be_pixels(axis: Axis) -> bool:
        return not axis.is_stated and are_consecutive(axis.wavelengths)

    def uncertainty(axis: Axis) -> tuple[bool, bool]:
        is_sure = axis.is_stated and _spans_visible(axis.wavelengths)
        is_likely = axis.is_stated or (_is_grid(axis.wavelengths) and not may_be_pixels(axis))
        return not is_sure, not is_likely

    longest = max((len(x.places) for x in candidates if in_order(x.wavelengths)), default=0)
    long = [axis for axis in candidates if 2 * len(axis.places) > longest]
    if not any(axis.is_stated for axis in long):  # Evenly rising values prove nothing then.
        rivals = [x for x in long[1:] if may_be_pixels(long[0]) and _is_grid(x.wavelengths)]
        return long[:1] + rivals
    return [min(long, key=uncertainty)]


def _evidence(axis: Axis) -> tuple[bool, bool, bool, int, bool]:
    """Ranks a row against a column, either of which may be the samples' numbers or names."""
    spans = _spans_visible(axis.wavelengths)
    is_credible = spans or (axis.is_stated and not axis.words)
    is_id = not axis.is_row and _ID_HEADING.fullmatch(axis.heading)
    signs = axis.is_stated + spans
    return is_credible, not is_id, _is_grid(axis.wavelengths), signs, not axis.words


def _spans_visible(nm: np.ndarray) -> bool:
    return bool(np.ptp(np.clip(nm, 400, 700)) >= 100)


def _is_grid(nm: np.ndarray) -> bool:
    steps = np.diff(nm)
    is_even = np.mean(np.isclose(steps, np.median(steps), rtol=0.2)) >= 0.75
    return len(nm) >= 10 and bool(is_even) and _spans_visible(nm)


def heading_of(cells: Sequence[Cell]) -> str:
    """Returns the last of these cells that is a word, in lower case."""
    return next((plain_units(cell.text) for cell in reversed(cells) if is_word(cell.text)), "")


def names_wavelengths(heading: str) -> bool:
    """Returns whether a heading is like `wavelength`, `wl`, `[nm]` or `longueur d'onde (nm)`."""
    return bool(_WAVELENGTH_HEADING.fullmatch(heading)) and not names_other_axis(heading)


def names_other_axis(heading: str) -> bool:
    """Returns whether a heading is that of pixel numbers, wavenumbers or band widths."""
    return bool(_OTHER_HEADING.fullmatch(heading))


def _mentions_micrometres(cells: Sequence[Cell]) -> bool:
    prose = plain_units(" ".join(cell.text for cell in cells))
    return bool(re.search(rf"(?<![a-z])({MICROMETRES})(?![a-z])", prose))


def _numbers_by_wording(cells: list[Cell]) -> dict[str, dict[int, float]]:
    """Returns the number in each cell by its position, grouped by the words around it.

    A number with a unit is in nm. A plain number has no words, with or without a unit.
    """
    labels: dict[str, dict[int, float]] = {}
    for place, cell in enumerate(cells):
        if cell.number is not None:
            labels.setdefault("", {})[place] = cell.number
        elif cell.text:
            text = plain_units(cell.text)
            if match := _WITH_UNIT.search(text) or _IN_A_NAME.fullmatch(text):
                unit = match[2] if match.re is _WITH_UNIT else "nm"
                nm = one_in_nm(float(match[1].replace(",", ".")), unit)
                words = re.sub(_NUMBER, "#", text)
                words = "" if re.fullmatch(rf"# ?{LENGTH_UNIT}", words) else words
                labels.setdefault(words, {})[place] = nm
    return labels
