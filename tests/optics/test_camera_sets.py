import json
import logging
import re

import jax
import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.colour_tables import reflectances
from sissr_jax.optics.cameras import load_camera, load_cameras, save_camera
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE

NM = VISIBLE.astype(int).tolist()
PEAKS = {"R": 610, "G": 540, "B": 460, "NIR": 690, "b1": 430, "b2": 490, "b3": 550, "b4": 620}
SHIFTS = {"Canon 20D": 0, "Sigma SD1": 4, "EOS R": 8}


def curve(channel, shift=0):
    return np.exp(-(((VISIBLE - PEAKS[channel] - shift) / 35) ** 2)).round(5).tolist()


def response(channels, shift=0):
    return np.transpose([curve(channel, shift) for channel in channels])


def by_row(channels="RGB"):
    rows = [[name, x, *curve(x, shift)] for name, shift in SHIFTS.items() for x in channels]
    return [["name", "channel", *NM], *rows]


def by_column(channels, shift=0):
    return transposed([["nm", *NM], *([x, *curve(x, shift)] for x in channels)])


def transposed(rows):
    return [list(row) for row in zip(*rows, strict=True)]


def write(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def assert_are_the_cameras(source, order="RGB", **options):
    found = load_cameras(source, balance=False, **options)
    assert sorted(found) == sorted(SHIFTS)
    for name, shift in SHIFTS.items():
        chosen = load_camera(f"{source}:{name.upper()}", balance=False, **options)
        np.testing.assert_allclose(found[name].response, response(order, shift), atol=1e-6)
        np.testing.assert_array_equal(chosen.response, found[name].response)


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("sissr_jax"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("sissr_jax"), "propagate", False)
    return caplog


HEADER, *ROWS = by_row()
NAMED_ONCE = [[row[0] if row[1] == "R" else "", *row[1:]] for row in ROWS]
SPREADS = [[name, f"{x} sd", *np.divide(values, 50)] for name, x, *values in ROWS]
LAYOUTS = {
    "rows": [HEADER, *ROWS],
    "columns": transposed([HEADER, *ROWS]),
    "no headings": [["", "", *NM], *ROWS],
    "channel first": [[row[1], row[0], *row[2:]] for row in [["", "", *NM], *ROWS]],
    "an index": [[i or "", *row] for i, row in enumerate([HEADER, *ROWS])],
    "notes": [[*row[:2], "note" if row is HEADER else "lab", *row[2:]] for row in [HEADER, *ROWS]],
    "make and model": [["make", "model", *HEADER[1:]], *([*x[0].split(), *x[1:]] for x in ROWS)],
    "named once": [HEADER, *NAMED_ONCE],
    "merged": transposed([["", "Wavelength (nm)", *NM], *NAMED_ONCE]),
    "by channel": [HEADER, *sorted(ROWS, key=lambda row: row[1])],
    "uncertainties": [HEADER, *ROWS, *SPREADS],
    "joined uncertainties": [["", *NM], *([f"{x[0]} {x[1]}", *x[2:]] for x in ROWS + SPREADS)],
    "stacked": [
        ["camera", "wavelength", *"BGR"],
        *([name, *row] for name, shift in SHIFTS.items() for row in by_column("BGR", shift)[1:]),
    ],
    **{
        form: transposed([["nm", *NM], *([form.format(*row), *row[2:]] for row in ROWS)])
        for form in ("{} {}", "{}_{}", "{} ({})", "{} - {} [a.u.]", "{1} ({0})")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_several_cameras(tmp_path, layout):
    assert_are_the_cameras(write(tmp_path / "a.csv", LAYOUTS[layout]))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.data())
def test_channels_are_matched_by_name_in_any_order(tmp_path_factory, data):
    channels = data.draw(st.lists(st.sampled_from(list(PEAKS)), min_size=1, unique=True))
    rows = data.draw(st.permutations(by_row(channels)[1:]))
    rows = [HEADER, *rows]
    path = tmp_path_factory.mktemp("cameras") / "a.csv"
    write(path, transposed(rows) if data.draw(st.booleans()) else rows)
    of_first = [row[1] for row in rows if row[0] == rows[1][0]]
    assert_are_the_cameras(path, of_first, channels="all")
    assert_are_the_cameras(path, channels, channels=", ".join(channels).lower())


def test_monochrome_cameras(tmp_path):
    rows = [["camera", *NM], *([name, *curve("G", shift)] for name, shift in SHIFTS.items())]
    assert_are_the_cameras(write(tmp_path / "a.csv", rows), "G")


def test_a_folder_of_cameras(tmp_path):
    for name, shift in SHIFTS.items():
        write(tmp_path / f"{name}.csv", by_column("BGR" if shift else "RGB", shift))
    for name in ("README.txt", "LICENSE", ".DS_Store", "plot.png"):
        (tmp_path / name).write_text("Not a camera.")
    assert list(load_cameras(tmp_path)) == sorted(SHIFTS)
    assert_are_the_cameras(tmp_path, channels="all")
    write(tmp_path / "EOS R.txt", by_column("RGB"))
    with pytest.raises(sj.InputError, match="Two cameras are named 'EOS R'"):
        load_cameras(tmp_path)
    (tmp_path / "EOS R.txt").write_text("")
    with pytest.raises(sj.InputError, match=r"EOS R\.txt"):
        load_cameras(tmp_path)


def test_workbooks(tmp_path, warnings):
    others = {"Notes": [["Simulated"]], "D65": [["nm", *NM], ["D65", *load_light()]]}
    sheets = {name: by_column("RGB", shift) for name, shift in SHIFTS.items()}
    assert_are_the_cameras(workbook(tmp_path / "a.xlsx", others | sheets))
    assert "not used as cameras: D65." in warnings.text
    path = workbook(tmp_path / "b.xlsx", {"Set": by_row(), "Bands": by_column(["b1", "b2"])})
    assert_are_the_cameras(f"{path}:Set")
    assert load_camera(f"{path}:Bands").channels == 2


def test_choosing_a_camera(tmp_path):
    path = write(tmp_path / "a.csv", by_row() + [["eos r", *row[1:]] for row in ROWS[:3]])
    assert list(load_cameras(f"{path}:eos r")) == ["eos r"]
    for choice, message in {
        "": f"has 4 cameras, but one is needed here. Choose it as in '{path}:Canon 20D'.",
        ":Eos R": "could be 'EOS R' or 'eos r'",
        ":sigma": "Did you mean 'Sigma SD1'",
    }.items():
        with pytest.raises(sj.InputError, match=re.escape(message)):
            load_camera(f"{path}{choice}")


MIXED = np.add(curve("R"), curve("B")).round(4)
FAULTS = {
    "Canon 20D has 3, but .*EOS R has 2": ROWS[:-1],
    "channels of 'Canon 20D' more than once": ROWS + ROWS[:3],
    "Canon 20D has two channels named 'G'": [*ROWS, ROWS[1]],
    "first camera has no name": [["", *ROWS[0][1:]], *ROWS[1:]],
    "channel B of the camera .*EOS R sees nothing": [*ROWS[:-1], ["EOS R", "B", *[0] * 31]],
    "channel B of .* duplicates G on": [*ROWS[:2], ["Canon 20D", "B", *np.multiply(curve("G"), 2)]],
    "channel M of .* linear combination of R, B on": [*ROWS[:3], ["Canon 20D", "M", *MIXED]],
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_the_camera_and_the_channel(tmp_path, message):
    with pytest.raises(sj.InputError, match=message):
        load_cameras(write(tmp_path / "a.csv", [HEADER, *FAULTS[message]]), channels="all")


@pytest.mark.parametrize(
    ("channels", "bands", "message"),
    [
        ("", VISIBLE, "'NIR' besides R, G and B. Set camera.channels or --channels to 'all'"),
        ("R,red", VISIBLE, "names the channel R twice"),
        ("R,UV", VISIBLE, "no channel 'UV'.*some of: R, G, B, NIR"),
        ("all", [450, 550, 650], "4 channels, but there are only 3 bands"),
        ("all", VISIBLE[:19], "channel NIR of the camera .* sees nothing of 400-580 nm"),
    ],
)
def test_unusable_channels_are_refused(tmp_path, channels, bands, message):
    path = write(tmp_path / "a.csv", by_column([*"RGB", "NIR"]))
    with pytest.raises(sj.InputError, match=message):
        load_camera(path, bands, channels=channels)


@pytest.mark.parametrize(
    ("labels", "channels", "order"),
    [
        ("Red (rel.),Green (rel.),Blue (rel.),NIR (rel.)", "nir,B,red", [3, 2, 0]),
        ("R,G,B,R sd", "ALL", [0, 1, 2]),
        ("Rot,Gruen,Blau", "B,G", [2, 1]),
        (",,", "G", [1]),
        (",,,", "4,1", [3, 0]),
        ("band 1,band 2,band 3,band 4", "", [0, 1, 2, 3]),
        ("610 nm,540 nm,460 nm,690 nm", "460,610", [2, 0]),
        ("610,540,460,690", "", [0, 1, 2, 3]),
        ("VIS 1,VIS 2,NIR 1,NIR 2", "", [0, 1, 2, 3]),
        ("mono", "", [0]),
    ],
)
def test_channels_by_their_labels(tmp_path, labels, channels, order):
    names = [*"RGB", "NIR"][: labels.count(",") + 1]
    path = write(tmp_path / "a.csv", [["nm", labels], *by_column(names)[1:]])
    camera = load_camera(path, channels=channels, balance=False)
    np.testing.assert_allclose(camera.response, response(names)[:, order], atol=1e-6)


def test_other_spectra_are_no_camera_by_default(tmp_path):
    patches = [[f"patch {i}", *values] for i, values in enumerate(reflectances()[:24])]
    light = [["D65", *load_light()]]
    for rows in (patches, patches[:5], light, transposed(by_column("RGB"))[1:3]):
        with pytest.raises(sj.InputError, match="to 'all' to use them all"):
            load_camera(write(tmp_path / "a.csv", [["nm", *NM], *rows]))


def test_channels_of_json_and_ntire_files(tmp_path):
    curves = dict(zip(["red", "green", "blue", "nir"], [*"RGB", "NIR"], strict=True))
    content = {"ssf_bands": NM} | {f"{name}_ssf": curve(x) for name, x in curves.items()}
    (tmp_path / "a.json").write_text(json.dumps(content))
    np.savez(tmp_path / "a.npz", bands=NM, filters=response(["NIR", "R"]))
    for name, channels in (("a.json", "NIR,R"), ("a.npz", "")):
        camera = load_camera(tmp_path / name, channels=channels, balance=False)
        np.testing.assert_allclose(camera.response, response(["NIR", "R"]), atol=1e-6)


@pytest.mark.parametrize("name", ["nikon5100", "cie1964", "srgb", "srgb:A"])
def test_channels_of_built_in_cameras(name):
    whole = load_camera(name).response
    for channels, order in {"all": [0, 1, 2], "g": [1], "Blue,R": [2, 0]}.items():
        np.testing.assert_allclose(load_camera(name, channels=channels).response, whole[:, order])


@pytest.mark.parametrize("count", [1, 2, 3, 5, 31])
def test_any_channel_count_is_saved_and_lit(tmp_path, count):
    values = np.eye(31, count) + np.random.default_rng(0).uniform(-0.01, 0.1, (31, count))
    camera = sj.Camera(VISIBLE, values)
    save_camera(tmp_path / "a.csv", camera)
    loaded = load_camera(tmp_path / "a.csv", balance=False)
    np.testing.assert_allclose(loaded.response, values, atol=1e-6)
    lit = values * load_light("A")[:, None]
    for result in (camera.under("A"), jax.jit(sj.Camera.under)(camera, load_light("A"))):
        np.testing.assert_allclose(result.response, lit / lit.sum(axis=0), atol=1e-6)


def test_several_cameras_warn_once(tmp_path, warnings):
    load_cameras(write(tmp_path / "a.csv", by_row()), np.arange(400, 801, 10))
    assert len(warnings.records) == 1
    assert "3 of the 3 cameras" in warnings.text
    rows = by_row(["b1", "b2"])
    rows[-1][1] = "other"
    load_cameras(write(tmp_path / "a.csv", rows), quiet=True)
    assert "takes the place of the channel b2" in warnings.records[-1].message


def test_a_last_channel_or_camera_without_values_is_reported(tmp_path, warnings):
    header, *rows = by_column(["b1", "b2"])
    for table, label in (([[*header, "b3"], *rows], "b3"), ([*by_row(), ["New", "R"]], "r")):
        load_cameras(write(tmp_path / "a.csv", table), quiet=True)
        assert f"{label!r} has no values" in warnings.records[-1].message


def test_the_real_tables(shared):
    for name, count in (("train", 52), ("test", 39)):
        path = shared / f"data/sensitivities/{name}.csv"
        expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(2, 33))
        found = [camera.response.T for camera in load_cameras(path, balance=False).values()]
        np.testing.assert_allclose(found, expected.reshape(count, 3, 31), rtol=1e-6)
