"""What a table's headings and labels say about wavelengths. All are compared in lower case."""

import re
from collections.abc import Sequence

from sissr_jax.files.tables.cells import Cell, is_word
from sissr_jax.files.wavelengths import LENGTH_UNIT, MICROMETRES, in_nm, plain_units

_WAVELENGTH_HEADING = re.compile(
    rf"\W*(wave(?! ?n)|wellenl|lambda|λ|wv?l(\b|_))\D*"
    rf"|\D*[(\[]{LENGTH_UNIT}[)\]]|\W*{LENGTH_UNIT}\W*"
)
_OTHER_HEADING = re.compile(
    r"\W*((pixels?|px)(\W*(no|nr|number|index))?\W*|(wave ?number|raman shift|fwhm).*|cm\^?-1\W*)"
)
_ID_HEADING = re.compile(r"(.*[ _]|sample)?(id|ident\w*|no|nr|number|name|sample|patch)\W*")
_SPECTRAL_FIELD = re.compile(r"((spectral|spectrum|spec|r)[_ ]?(nm|dec|pct)?|nm)[_ ]?#(_?nm)?")
_NUMBER = r"\d+(?:[.,]\d+)?"
_WITH_UNIT = re.compile(rf"(?<![\d.,])({_NUMBER})[ _(\[]{{0,2}}({LENGTH_UNIT})(?![a-z])")
_IN_A_NAME = re.compile(rf"[^\W\d]\D*({_NUMBER})\D*")


def heading_of(cells: Sequence[Cell]) -> str:
    """Returns the last of these cells that is a word, in lower case."""
    return next((plain_units(cell.text) for cell in reversed(cells) if is_word(cell.text)), "")


def names_wavelengths(heading: str) -> bool:
    """Tells whether a heading is like `wavelength`, `wl`, `[nm]` or `longueur d'onde (nm)`."""
    return bool(_WAVELENGTH_HEADING.fullmatch(heading)) and not names_other_axis(heading)


def names_other_axis(heading: str) -> bool:
    """Tells whether a heading is that of pixel numbers, wavenumbers or band widths."""
    return bool(_OTHER_HEADING.fullmatch(heading))


def names_samples(heading: str) -> bool:
    """Tells whether a heading is like `ident`, `sample no.` or `name`."""
    return bool(_ID_HEADING.fullmatch(heading))


def is_spectral_field(words: str) -> bool:
    """Tells whether labels are like `SPECTRAL_NM380`, `SPEC_380`, `nm380` or `R_380`."""
    return bool(_SPECTRAL_FIELD.fullmatch(words))


def has_unit(cell: Cell) -> bool:
    """Tells whether a cell holds a number with a unit of wavelength."""
    return bool(_WITH_UNIT.search(plain_units(cell.text)))


def mentions_micrometres(cells: Sequence[Cell]) -> bool:
    """Tells whether any of these cells speaks of micrometres."""
    prose = plain_units(" ".join(cell.text for cell in cells))
    return bool(re.search(rf"(?<![a-z])({MICROMETRES})(?![a-z])", prose))


def numbers_by_wording(cells: list[Cell]) -> dict[str, dict[int, float]]:
    """Returns the number in each cell by its place, grouped by the words around the number.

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
                nm = in_nm([float(match[1].replace(",", "."))], unit)
                words = re.sub(_NUMBER, "#", text)
                words = "" if re.fullmatch(rf"# ?{LENGTH_UNIT}", words) else words
                labels.setdefault(words, {})[place] = 0.0 if nm is None else nm[0]
    return labels
