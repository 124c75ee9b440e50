"""The rule that finds a table's spectra, on the layouts of instruments and on damaged tables."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import InputError
from sissr_jax.files.tables import spectra_block
from sissr_jax.files.tables.spectra import read_spectra
from sissr_jax.measuring.points import read_points

NM = np.arange(400, 701, 20)
LEAF, BRICK = np.round(0.3 + 0.2 * np.sin(NM / 40), 4), np.round(NM / 1000 - 0.3, 4)


def rows(form="{nm},{a},{b}", step=1):
    """Returns a line for each wavelength."""
    bands = zip(NM[::step], LEAF[::step], BRICK[::step], strict=True)
    return "".join(
        form.format(i=i, pixel=500 + i, nm=nm, um=nm / 1000, cm=round(1e7 / nm), a=a, b=b) + "\n"
        for i, (nm, a, b) in enumerate(bands)
    )


def across(label="{}", names=("name", "leaf", "brick")):
    """Returns a line for each spectrum."""
    lines = (map(label.format, NM), map(str, LEAF), map(str, BRICK))
    return "".join(",".join([n, *cells]) + "\n" for n, cells in zip(names, lines, strict=True))


LONG, WIDE = "nm,leaf,brick\n" + rows(), across()
WORDED = rows("Spectral Data {nm}[nm],{a},{b}")
PROSE = (
    "Join between VNIR and SWIR1 was 1000 nm\nxmin = 350 xmax = 2500\n"
    "100 dark measurements taken on 15 January 2020\nSWIR1 gain was 256 offset was 2051\n"
)
LAYOUTS = {
    "prose": PROSE * 20 + "Wavelength\tleaf\tbrick\n" + rows("{nm}\t {a}\t {b} "),
    "prose and spaces": PROSE + "Wavelength (nm) leaf brick\n" + rows("  {nm}  {a}  {b}") + PROSE,
    "prose over a header row": PROSE + "Gains,120,200,340\n" + WIDE,
    "units row": "Time [ms]: 6,00\nWave ;leaf ;brick\n[nm] ;[%] ;[%]\n\n" + rows("{nm},00;{a};{b}"),
    "pixels": "Laser Wavelength,785\nPixel,Wavelength,leaf,brick\n" + rows("{pixel},{nm},{a},{b}"),
    "pixels without a header": rows("{i},{nm},{a},{b}"),
    "pixels last": "nm,leaf,brick,Pixel\n" + rows("{nm},{a},{b},{i}"),
    "wavelengths last": "leaf,brick,Wavelength,Pixel\n" + rows("{a},{b},{nm},{i}"),
    "wavenumbers too": "Pixel,Wavelength,Wavenumber,A,B,Dark\n" + rows("{i},{nm},{cm},{a},{b},"),
    "calibration": LONG + ">>>End<<<\n[uJoule/count]\n" + "4.5e-05\n" * 16,
    "calibration like wavelengths": LONG + "\n" + rows("{pixel}"),
    "calibration by pixel": LONG + "pixel,gain\n" + "".join(f"{i},1.5\n" for i in range(400)),
    "calibration under rows": WIDE + "Calibration\nfit,1.5,0.002\n",
    "notes to the right": LONG.replace("\n440,", ",,gain,2\n440,"),
    "micrometres in the header": "Wavelength (µm),leaf,brick\n" + rows("{um},{a},{b}"),
    "micrometres above": "X Units: micrometers\nFirst X Value: 0.7\n" + rows("{um} {a} {b}", -1),
    "a unit above the values": "X Units: micrometers\n" + rows("{um} {a} {b}"),
    "micrometres in each cell": rows("{um} µm,{a},{b}"),
    "micrometres of a slit": "Slit: 50 um\n" + rows(),
    "ångströms": "Wavelength [Å],leaf,brick\n" + rows("{nm}0,{a},{b}"),
    "words": "Peak Wavelength [nm],537,600\n" + WORDED + "\nbin1,0.9,0.2,0.9\nbin2,0.8,0.5,0.7\n",
    "words in a header row": across("Band ({} nm)"),
    "the names that R gives": across("X{}"),
    "two resolutions": rows(step=3) + "\n" + rows(),
    "two resolutions under headers": LONG + "Step,60\nnm,leaf,brick\n" + rows(step=3),
    "the same block twice": LONG + LONG,
    "a header on each page": LONG.replace("680,", "Page 2\nnm,leaf,brick\n680,"),
    "wavelengths for each spectrum": "nm,leaf,nm,brick\n" + rows("{nm},{a},{nm},{b}"),
    "open quotation marks": '" File: a\n" Time: 3\n' + rows(" {nm} {a} {b}"),
    "quotation marks around the data": '"Lamp\n' + rows() + 'Tile of 5"\n',
    "numbered samples": across(names=("ident,name", "450,leaf", "650,brick")),
    "samples named by a wavelength": "W,LED 450 nm,LED 630 nm\n" + rows(),
}


def read(tmp_path, text):
    (tmp_path / "table.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_spectra(tmp_path / "table.txt")


def assert_leaf_and_brick(spectra):
    np.testing.assert_array_equal(spectra.wavelengths, NM)
    np.testing.assert_array_equal(spectra.values, [LEAF, BRICK])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_block_is_found(tmp_path, layout):
    assert_leaf_and_brick(read(tmp_path, LAYOUTS[layout]))


@pytest.mark.parametrize("bands", [4, 13])
def test_a_mention_of_micrometres_does_not_turn_a_falling_row_into_wavelengths(tmp_path, bands):
    lines = (f"{400 + 5 * band},0.8,0.5\n" for band in range(bands))
    (tmp_path / "a.csv").write_text("Slit: 50 um\n" + "".join(lines))
    spectra = read_spectra(tmp_path / "a.csv")
    np.testing.assert_array_equal(spectra.wavelengths, 400 + 5 * np.arange(bands))
    np.testing.assert_array_equal(spectra.values, [[0.8] * bands, [0.5] * bands])


def test_numbered_samples_over_a_column_of_wavelengths(tmp_path):
    spectra = read(tmp_path, "name,401,402,403\n" + rows("{nm},{a},{b},{a}"))
    assert spectra.names == ["401", "402", "403"]
    np.testing.assert_array_equal(spectra.values, [LEAF, BRICK, LEAF])


def test_a_coarser_block_may_be_smoothed_and_reach_further(tmp_path):
    nm = np.arange(400, 701)
    spiked = 1 + 9.0 * (nm == 546)
    coarse = [(380, 0.5), *((x, spiked[abs(nm - x) <= 2].mean()) for x in nm[::5])]
    lines = [f"{x},{y}" for x, y in (*coarse, *zip(nm, spiked, strict=True))]
    spectra = read(tmp_path, "\n".join(lines))
    np.testing.assert_array_equal(spectra.wavelengths, [380, *nm])
    np.testing.assert_array_equal(spectra.values, [[0.5, *spiked]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG.replace("500,", "5000,"), "line 8: the wavelength 520 follows 5000"),
        (LONG.replace("500,", "480,"), "line 7: the wavelength 480 follows 480"),
        (LONG.replace("400,", "40,"), "line 2: '40' is not a wavelength"),
        (LONG.replace("700,", "#REF!,"), "line 17: '#REF!' is not a wavelength"),
        (LONG.replace("500,", "error,"), "line 7: 'error' is not a wavelength"),
        (LONG.replace("400,", ","), "line 2: the value .* has no wavelength"),
        (LONG.replace(",0.2\n", ",0,2\n"), "line 7: it has more values than the other lines"),
        (LONG.replace(f"500,{LEAF[5]},0.2", "500"), "line 7: the value at 500 is ''"),
        (
            LONG.replace(f"700,{LEAF[-1]},0.4", "700;0.1;0.4"),
            "line 17: '700;0.1;0.4' is not a wavelength",
        ),
        (LONG.replace(f"700,{LEAF[-1]},0.4", "70"), "line 17: the value at 70 is ''"),
        (rows("{i},{nm},{a}").replace(f"5,500,{LEAF[5]}", "5;500;0.3"), "line 6: '5;500;0.3' is"),
        (WORDED.replace("700[", "7B0["), r"line 16: 'Spectral Data 7B0\[nm\]' is not a wavelength"),
        (LONG + rows("{nm},{b},{a}"), "line 18: the values at 400 disagree .* from line 2"),
        (rows("{nm},{b},{a}", 3) + rows(), "line 1: the values at 400 disagree .* from line 7"),
        (WIDE.replace(",0.2,", ",0,2,"), "line 3: the value 0.4 has no wavelength"),
        (WIDE + WIDE.splitlines()[1].replace(",", ";"), "line 4: its numbers are all in one cell"),
        (WIDE + "name,400,500,600,700\nleaf,1,2,3,4", "line 4: other wavelengths start at 400"),
        (WIDE + across("{}.5"), "line 4: other wavelengths start at 400.5"),
        ("Wavelength,a\n" + rows("{i},{a}"), "line 1: 'Wavelength' is not followed by"),
        ("Wavelength,a\n400,1\n600,2\n500,3\n700,4", "line 4: the wavelength 500 follows 600"),
        ("Wavenumber (cm-1),a\n" + rows("{cm},{a}"), "no wavelengths"),
    ],
)
def test_damage_is_named_by_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_pixel_numbers_are_not_taken_for_wavelengths(tmp_path):
    text = "".join(f"{pixel},{380 + pixel / 2},7\n" for pixel in range(200, 600))
    with pytest.raises(InputError, match=r"could start at '200' .* or at '480.0'"):
        read(tmp_path, text)
    assert read(tmp_path, "Pixel,W,a\n" + text).wavelengths[0] == 480


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE + "moss" + ",nan" * 16, "line 4: 'moss' has no values"),
        (WIDE + "#3" + ",0.5" * 16, "line 4: it starts with #"),
        ("moss,nm,leaf,brick\n" + rows("{a},{nm},{a},{b}"), "precedes the wavelengths"),
        (LONG + "ERR,0.11,0.42", "line 18: 'ERR' is not a wavelength"),
    ],
)
def test_a_spectrum_that_is_left_out_is_reported(tmp_path, caplog, monkeypatch, text, message):
    monkeypatch.setattr(spectra_block.logger, "handlers", [caplog.handler])
    assert_leaf_and_brick(read(tmp_path, text))
    assert message in caplog.text


@given(st.integers(0, 15), st.integers(0, 2), st.sampled_from(["", "n/a", "1..2", "?", "4O0"]))
@pytest.mark.parametrize("text", [LONG, WORDED, LAYOUTS["prose"], LAYOUTS["calibration"]], ids=len)
def test_any_damaged_cell_is_refused(tmp_path_factory, text, band, column, damage):
    lines, separator = text.split("\n"), "\t" if "\t" in text else ","
    index = next(i for i, line in enumerate(lines) if str(LEAF[0]) in line) + band
    cells = lines[index].split(separator)
    lines[index] = separator.join([*cells[:column], damage, *cells[column + 1 :]])
    with pytest.raises(InputError, match=f"line {index + 1}:"):
        read(tmp_path_factory.mktemp("table"), "\n".join(lines))


def archive():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr("spectrum.xml", "<a/>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("##TITLE=a\n##JCAMP-DX=4.24\n##XYDATA=(X++(Y..Y))\n" + rows("{nm} 12 13"), "JCAMP-DX"),
        ('<?xml version="1.0"?>\n<CxF>0.1 0.2</CxF>', "XML"),
        ('{"400": 0.1, "500": 0.2, "600": 0.3}', "JSON"),
        (b"as7" + np.arange(200, dtype="<u2").tobytes(), "binary"),
        (archive(), "zip archive"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_other_formats_are_named(tmp_path, content, kind):
    with pytest.raises(InputError, match=f"{kind}.* does not read .* Export it as CSV"):
        read(tmp_path, content)


WESTERN = ["Grøn", "Blå", "Größe 2", "été", "½", "São", "two\nlines", 'a "b", c']


@given(st.data())
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_in_a_short_table_are_read_as_written(tmp_path_factory, encoding, data):
    choices = WESTERN + ([] if encoding == "cp1252" else ["✅", "λ", "лист", "葉", "👩‍🎨"])
    names = data.draw(st.lists(st.sampled_from(choices), min_size=1, max_size=4))
    path = tmp_path_factory.mktemp("points") / "points.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([("name", "x", "y"), *((name, 10, 12) for name in names)])
    assert [point.name for point in read_points(path)] == names


@pytest.mark.parametrize(
    ("file", "names"),
    [("points_cp1252.csv", ["Blå", "Grøn"]), ("points_utf8.csv", ["Vigo 👩‍🎨 ✅", "leaf two"])],
)
def test_names_as_a_spreadsheet_saves_them(file, names):
    points = read_points(Path(__file__).parents[1] / "cases/tables" / file)
    assert [point.name for point in points[:2]] == names


def test_a_stray_quotation_mark_swallows_no_point(tmp_path):
    (tmp_path / "points.csv").write_text('name,x,y\n"a,1,2\nb,3,4\nc 5",5,6\n')
    assert [point.x for point in read_points(tmp_path / "points.csv")] == [1, 3, 5]


def test_three_detectors_that_overlap_are_one_spectrum(tmp_path):
    detectors = np.arange(340, 1010, 1.5), np.arange(972, 1910, 3.8), np.arange(1898, 2500, 2.5)
    levels = zip(detectors, (0.5, 0.53, 0.56), strict=True)
    lines = (f"{nm:.1f} {level}\n" for grid, level in levels for nm in grid)
    (tmp_path / "a.sig").write_text("".join(lines))
    _, nm, (values,) = read_spectra(tmp_path / "a.sig")
    assert np.diff(nm).min() > 0 and np.diff(nm).max() < 3.9
    np.testing.assert_array_equal(values, np.select([nm <= 1009, nm < 1898], [0.5, 0.53], 0.56))
