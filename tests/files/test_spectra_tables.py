from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import InputError
from sissr_jax.files.tables.sensitivities import read_patches
from sissr_jax.files.tables.spectra import read_spectra

CASES = Path(__file__).parents[1] / "cases/tables"
VALUES = [[0.05, 0.25, 0.5], [0.1, 0.2, 0.4]]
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
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "long preamble": lambda text: "Lamp: on\n" * 100 + text,
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows": lambda text: f"Größe bei 25 °C\r\n{text}".encode("cp1252"),
    "old Mac": lambda text: f"Mesuré à 25 °C\n{text}".replace("\n", "\r").encode("mac_roman"),
    "units": lambda text: text.replace("00,", "00 nm,").replace("0.25", "25%"),
}


def read(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_spectra(tmp_path / "table.csv")


def assert_leaf_and_brick(spectra):
    assert spectra.names == ["leaf", "brick"]
    np.testing.assert_array_equal(spectra.wavelengths, [400, 550, 700])
    np.testing.assert_allclose(spectra.values, VALUES, rtol=1e-12)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def cgats(fields, *sets, head="CGATS.17"):
    data = "\n".join(sets)
    return f"{head}\nBEGIN_DATA_FORMAT\n{fields}\nEND_DATA_FORMAT\nBEGIN_DATA\n{data}\nEND_DATA\n"


@pytest.mark.parametrize("layout", [WIDE, LONG, "n,700,550,400\nleaf,.5,.25,.05\nbrick,.4,.2,.1"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(tmp_path, layout, form):
    assert_leaf_and_brick(read(tmp_path, SAVED_AS[form](layout)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("0.2,", "n/a,"), "line 3: the value at 550 is 'n/a'"),
        (LONG.replace(",0.2\n", "\n"), "line 3: the value at 550 is ''"),
        (WIDE.replace(",", ";").replace("0.25", "1,250"), "line 2: '1,250' has a comma"),
        (WIDE.split("\n", 1)[1], "no wavelengths"),
        (WIDE.split("\n", 1)[0], "no spectra"),
        (
            WIDE.replace("name,400", "name,#REF!,400").replace(",0.", ",0.3,0.", 1),
            "'#REF!' is not a wavelength",
        ),
        ("", "no wavelengths"),
        ("n;400;550;700\na;987;1,250;12,345", "'1,250' could be thousands"),
        (bytes(range(256)) * 9, "neither text nor a workbook"),
        (b"PK\x03\x04 and no more", "damaged"),
        (cgats("nm400 nm550 nm700", "1 2 3").removesuffix("END_DATA\n"), "so it is truncated"),
        (cgats("nm400 nm550 nm700", "1 2", "1 2 3"), "line 6: the set does not have 3 values"),
        (cgats("nm400 nm550 nm700", "1 2 3") * 2, "several tables.*table.csv:1"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "mac_roman"]),
    st.sampled_from(["nm", "Wellenlänge", "Longueur d'onde (µm), ±1 °"]),
    st.integers(3, 40),
)
def test_short_tables_in_any_encoding(tmp_path_factory, encoding, head, bands):
    table = np.c_[400 + 5 * np.arange(bands), np.random.default_rng(bands).random((bands, 2))]
    lines = [f"{head};a;b", *(";".join(map(str, row)) for row in table.tolist())]
    spectra = read(tmp_path_factory.mktemp("text"), "\r\n".join(lines).encode(encoding))
    np.testing.assert_array_equal(np.c_[spectra.wavelengths, spectra.values.T], table)


ROWS = [["nm", "leaf", "brick"], [400, 0.05, 0.1], [550, 0.25, 0.2], [700, 0.5, 0.4]]


@pytest.mark.parametrize("name", ["spectra.xls", "spectra.xlsb", "spectra.ods"])
def test_other_kinds_of_workbook(name):
    assert_leaf_and_brick(read_spectra(CASES / name))


def test_the_sheet_with_spectra_is_found_and_text_cells_count(tmp_path):
    rows = [["Samples"], [], *ROWS[:2], ["550 nm", "0,25", "20%"], ["700", " 0.5", 0.4]]
    path = workbook(tmp_path / "a.xlsm", notes=[["Lab", 3]], hidden=ROWS, data=rows)
    assert_leaf_and_brick(read_spectra(path))


def test_an_ambiguous_workbook_needs_its_sheet_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[*ROWS, [710, 1, 1]], new=ROWS)
    with pytest.raises(InputError, match=r"several tables.*old, new.*a\.xlsx:old"):
        read_spectra(path)
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read_spectra(f"{path}:New")
    assert_leaf_and_brick(read_spectra(f"{path}:new"))


def test_a_faulty_sheet_is_not_passed_over_for_another(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=ROWS, new=[*ROWS, [710, 1, "#N/A"]])
    with pytest.raises(InputError, match=r"a\.xlsx:new, line 5"):
        read_spectra(path)


@pytest.mark.parametrize(
    "prefix", ["SPECTRAL_NM", "SPECTRAL_NM_", "SPECTRAL_", "SPEC_", "nm", "R_"]
)
@pytest.mark.parametrize(("scale", "norm"), [(1, ""), (100, ""), (2, 'SPECTRAL_NORM "2.0"')])
def test_the_dialects_of_cgats(tmp_path, prefix, scale, norm):
    fields = f"SAMPLE_ID SAMPLE_NAME RGB_R {prefix}400 {prefix}550\n{prefix}700 LAB_B"
    leaf, brick = (" ".join(str(scale * value) for value in row) for row in VALUES)
    sets = f'101 "leaf" 120 {leaf} 9 # dry', "", f"102\tbrick\t255\n{brick} -3"
    text = cgats(fields, *sets, head=f'IT8.7/2\nORIGINATOR "Lab # 3"\n{norm}')
    assert_leaf_and_brick(read(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        cgats(
            "SAMPLE_ID" + " SPECTRAL_NM SPECTRAL_PCT" * 3,
            "leaf 400 5 550 25 700 50",
            "brick 400 10 550 20 700 40",
        ),
        cgats(
            "SAMPLE_ID SPECTRAL_NM SPECTRAL_DEC",
            *(f"{ROWS[0][i]} {row[0]} {row[i]}" for i in (1, 2) for row in ROWS[1:]),
        ),
        cgats(
            "SampleName\tNOTE\tnm400\tnm550\tnm700",
            "leaf\tnot dry\t0,05\t0,25\t0,5",
            "brick\t\t0,1\t0,2\t0,4",
        ),
        "Name,L*,R400,R550,R700\nleaf,50,5,25,50\nbrick,48,10,20,40",
    ],
)
def test_other_layouts_of_instruments(tmp_path, text):
    assert_leaf_and_brick(read(tmp_path, text))


def test_argyll_has_true_wavelengths_device_values_in_percent_and_a_calibration(tmp_path):
    head = 'CTI3\nSPECTRAL_START_NM "400.0"\nSPECTRAL_END_NM "406.666667"'
    fields = "SAMPLE_ID STDEV_B LAB_B RGB_R RGB_G RGB_B SPEC_400 SPEC_403 SPEC_407"
    text = cgats(fields, "1 7 8 10 20 30 5 25 50", head=head)
    spectra = read(tmp_path, text + cgats("RGB_I RGB_R RGB_G RGB_B", "0 0 0 0", head="CAL"))
    np.testing.assert_allclose(spectra.wavelengths, 400 + np.arange(3) * 10 / 3)
    np.testing.assert_allclose(spectra.values, VALUES[:1])
    np.testing.assert_allclose(read_patches(tmp_path / "table.csv"), [[0.1, 0.2, 0.3]])


@pytest.mark.parametrize(
    "text",
    [
        cgats("SAMPLE_NAME RGB_R RGB_G RGB_B", '"dark skin" 51 102 255'),
        "L,a,b,R,G,B\n50,1,2,0.2,0.4,1",
        "B max,R mean,G mean,B mean\n9,0.2,0.4,1",
    ],
)
def test_a_charts_rgb_is_told_from_its_other_columns(tmp_path, text):
    (tmp_path / "rgb.txt").write_text(text)
    np.testing.assert_allclose(read_patches(tmp_path / "rgb.txt"), [[0.2, 0.4, 1]])


@pytest.mark.parametrize("number", ["12,345.5", "12.345,5", "12 345,5", "12'345.5"])
def test_thousands_before_a_decimal_mark(tmp_path, number):
    (tmp_path / "rgb.txt").write_text(f"R;G;B\n{number};987;1\n")
    assert read_patches(tmp_path / "rgb.txt").tolist() == [[12345.5, 987, 1]]


@pytest.mark.parametrize("header", ["Wavelength (nm),R401,R402,R403", ",R101,R102,R103"])
def test_numbered_samples_are_no_spectral_fields(tmp_path, header):
    spectra = read(tmp_path, f"{header}\n400,1,2,3\n550,4,5,6\n700,7,8,9")
    assert spectra.wavelengths.tolist() == [400, 550, 700]
