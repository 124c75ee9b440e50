"""Writes a table as LaTeX, in which all cells stay text."""

import re
import unicodedata
from collections.abc import Container, Mapping, Sequence

Marks = Mapping[tuple[int, int], str]
"""The command, such as `textbf`, for the cell at a row and a column."""

_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}
_MATHEMATICS = {
    **{"↓": "downarrow", "↑": "uparrow", "→": "to", "←": "gets", "≤": "leq", "≥": "geq"},
    **{"≠": "neq", "≈": "approx", "∞": "infty", "∇": "nabla", "∂": "partial", "\u2113": "ell"},
    **{"√": "surd", "✓": "surd", "✗": "times", "⊕": "oplus", "⊗": "otimes", "∘": "circ"},
}
_SYMBOLS |= {symbol: f"$\\{name}$" for symbol, name in _MATHEMATICS.items()} | {"\u2212": "$-$"}
# pdfLaTeX has Greek only in mathematics, and only the letters that differ from Latin ones.
_GREEK = re.compile("[\u03b1-\u03be\u03c0\u03c1\u03c3-\u03c9ΓΔΘΛΞΠΣΦΨΩ]")


def tabular(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    alignment: str,
    marks: Marks | None = None,
    comments: Sequence[str] = (),
    rules: Container[int] = (),
) -> str:
    """Returns a booktabs `tabular`, with a line above it for each comment.

    `alignment` has an `l` or `r` for each column. `rules` has the rows with a rule above them.
    """

    columns = (zip(*map(_tails, cells), strict=True) for cells in zip(*rows, strict=True))
    longest = [[max(tails, key=len) for tails in column] for column in columns]

    def line(number: int, row: Sequence[str]) -> str:
        cells = [_marked(_escaped(x), (marks or {}).get((number, i))) for i, x in enumerate(row)]
        for i, cell in enumerate(row):
            if alignment[i] == "r" and number >= 0 and cell:
                cells[i] += _padding(cell, longest[i])
        rule = "\\midrule\n" if number == 0 or number in rules else ""
        return rule + " & ".join(cells) + r" \\"

    above = [f"% {' '.join(comment.split())}" for comment in comments if comment]
    lines = (line(number, row) for number, row in enumerate((header, *rows), start=-1))
    begin = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join([*above, begin, r"\toprule", *lines, r"\bottomrule", "\\end{tabular}\n"])


def _tails(cell: str) -> tuple[str, ...]:
    """Returns the spread and the symbols after a value."""
    match = re.fullmatch(r"[-+]?[\d.]+( [±[][^†‡]*[^†‡ ])?((?: [†‡])*)", cell)
    return match.groups("") if match else ("", "")


def _padding(cell: str, longest: Sequence[str]) -> str:
    """Returns the space after a cell that lines up the values of its column."""
    missing = "".join(most[len(own) :] for own, most in zip(_tails(cell), longest, strict=True))
    missing = re.sub("[†‡]", "0", missing)  # It is as wide, and is not mistaken for a mark.
    return rf"\phantom{{{_escaped(missing)}}}" if missing else ""


def _marked(cell: str, command: str | None) -> str:
    """Applies a command to a cell's value, and not to the spread or symbols after it."""
    value, space, rest = cell.partition(" ")
    return rf"\{command}{{{value}}}{space}{rest}" if command else cell


def _escaped(text: str) -> str:
    return _GREEK.sub(lambda match: _greek(match[0]), text.translate(str.maketrans(_SYMBOLS)))


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"
