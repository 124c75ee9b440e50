import numpy as np
import pytest

from sissr_jax import InputError
from sissr_jax.files.spectra import read_spectra

WIDE = "name,400,550,700\nleaf,0.05,0.25,0.5\nbrick,0.1,0.2,0.4\n"
LONG = "nm,leaf,brick\n400,0.05,0.1\n550,0.25,0.2\n700,0.5,0.4\n"
SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned with spaces": lambda text: text.replace(",", "   "),
    "title and comment": lambda text: f"Samples of 2024, lab 3\n# measured twice\n\n{text}",
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,\n"),
    "units": lambda text: text.replace("00,", "00 nm,").replace("0.25", "25%"),
}


def read(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_spectra(tmp_path / "table.csv")


@pytest.mark.parametrize("layout", [WIDE, LONG, "n,700,550,400\nleaf,.5,.25,.05\nbrick,.4,.2,.1"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(tmp_path, layout, form):
    spectra = read(tmp_path, SAVED_AS[form](layout))
    assert spectra.names == ["leaf", "brick"]
    np.testing.assert_array_equal(spectra.wavelengths, [400, 550, 700])
    np.testing.assert_array_equal(spectra.values, [[0.05, 0.25, 0.5], [0.1, 0.2, 0.4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("0.2,", "n/a,"), "line 3: the value at 550 is 'n/a'"),
        (LONG.replace(",0.2\n", "\n"), "line 3: the value at 550 is ''"),
        (WIDE.replace(",", ";").replace("0.25", "1,250"), "line 2: '1,250' has a comma"),
        (WIDE.split("\n", 1)[1], "no wavelengths"),
        (WIDE.split("\n", 1)[0], "no spectra"),
        (WIDE.replace("name,400", "name,#REF!,400").replace(",0.", ",0.3,0.", 1), "'#REF!' is no"),
        ("", "no wavelengths"),
        (WIDE.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
