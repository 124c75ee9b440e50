import csv
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from sissr_jax import Cube, InputError, calibrate, extract, write_cube
from sissr_jax.cube import Rows
from sissr_jax.files.tables.spectra import read_spectra

GRID = np.arange(400.0, 701, 10)
DATA = np.random.default_rng(0).random((10, 14, 31), np.float32)
LABELS = np.zeros((10, 14), np.uint8)
LABELS[1:4, 2:6], LABELS[6:9, 8:13] = 1, 2
MEANS = [DATA[label == LABELS].mean(axis=0) for label in (1, 2)]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


def rows_of(path):
    return list(csv.reader(Path(path).read_text("utf-8").splitlines()))


def at_points(text, **options):
    Path("p.csv").write_text(text, "utf-8")
    return extract(DATA, points="p.csv", **options)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cube("a.hdr", Cube(DATA, GRID))
    Image.fromarray(LABELS).save("m.png")


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 400), st.integers(1, 100))
def test_a_calibrated_line_scan_agrees_with_numpy(seed, regions, block, piece):
    random = np.random.default_rng(seed)
    counts, white = random.poisson(900, (11, 7, 4)), random.poisson(3000, (3, 7, 4))
    white[:, 2, 1] = 0
    mask = random.integers(0, regions + 1, (11, 7)) * (random.random((11, 1)) < 0.7)
    mask[0, 2] = 1000  # A region that is one dead pixel.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sissr_jax.cube._BLOCK_VALUES", block)
        patch.setattr("sissr_jax.measuring.statistics._PIECE_VALUES", piece)
        patch.setattr("sissr_jax.measuring.statistics._ROWS_WORTH_SKIPPING", 1)
        table = extract(calibrate(counts, white), mask, spread=True)
    reflectance = counts / np.where(white.any(axis=0), white.mean(axis=0), np.nan)
    members = {str(label): reflectance[mask == label] for label in np.unique(mask[mask > 0])}
    assert table.names == list(members)
    assert table.pixels.tolist() == [len(values) for values in members.values()]
    with warnings.catch_warnings(action="ignore"):
        close(table.mean, [np.nanmean(values, axis=0) for values in members.values()])
        close(table.spread, [np.nanstd(values, axis=0) for values in members.values()])


def test_a_small_spread_on_a_large_mean():
    data = 1e9 + DATA.astype(float)
    close(extract(data, LABELS == 1, spread=True).spread[0], data[LABELS == 1].std(axis=0))


def test_each_row_is_read_once_and_only_if_needed():
    read = []

    def rows(which):
        read.extend(range(which.start, which.stop))
        return np.ones((which.stop - which.start, 100, 2))

    cube = Cube(Rows((300, 100, 2), np.dtype(float), rows))
    assert len(extract(cube, np.arange(30_000).reshape(300, 100) // 3).names) == 9999
    extract(cube, points=[(1, 250), (5, 7)])
    assert read == [*range(300), 7, 250]


def test_cubes_are_not_kept_once_measured():
    seen = []

    def cubes():
        for _ in range(4):
            assert sum(earlier() is not None for earlier in seen) <= 1
            data = DATA.copy()
            seen.append(weakref.ref(data))
            yield data

    assert extract(cubes(), LABELS).cubes == list("11223344")


def test_the_table_of_several_cubes(sissr):
    write_cube("=b.npz", Cube(2 * DATA, GRID))
    status, out, _ = sissr("extract", "a.hdr", "=b.npz", "--mask", "m.png", "-o", "s.csv")
    assert (status, out) == (0, "Wrote s.csv: 4 spectra of 31 bands\n")
    header, *rows = rows_of("s.csv")
    assert header == ["cube", "region", "pixels", *(f"{nm:g}" for nm in GRID)]
    assert [row[:3] for row in rows[1:3]] == [["a.hdr", "2", "15"], ["'=b.npz", "1", "12"]]
    table = read_spectra("s.csv")
    assert table.names == ["1", "2", "1", "2"]
    close(table.values, [*MEANS, *np.multiply(MEANS, 2)])


def test_masks_as_they_are_saved():
    colours = np.array([[0, 0, 0], [0, 0, 255], [255, 0, 0]], np.uint8)[LABELS]
    layer = np.dstack([colours, np.where(LABELS, 255, 0).astype(np.uint8)])
    layer[LABELS == 0, :3] = 255
    palette = Image.fromarray(LABELS)
    palette.putpalette([255, 255, 255, 9, 9, 9, 9, 9, 9])
    palette.save("palette.png")
    optimised = Image.fromarray((LABELS + 2) % 3)
    optimised.putpalette([0, 0, 255, 255, 0, 0, 7, 7, 7])
    optimised.save("optimised.png", transparency=2)
    Image.fromarray(LABELS.astype(np.uint16) * 300).save("deep.png")
    Image.fromarray(LABELS).convert("RGB").save("grey.bmp")
    Image.fromarray(colours).save("painted.png")
    Image.fromarray(layer).save("layer.png")
    tifffile.imwrite("planes.tif", colours.transpose(2, 0, 1), photometric="rgb")
    tifffile.imwrite("float.tif", np.where(LABELS, LABELS, np.nan).astype(np.float32))
    np.save("m.npy", LABELS.astype(int))
    write_cube("m.hdr", Cube(LABELS[..., None]))
    for names, files in {
        ("1", "2"): ["m.png", "palette.png", "grey.bmp", "float.tif", "m.npy", "m.hdr"],
        ("300", "600"): ["deep.png"],
        ("#0000ff", "#ff0000"): ["painted.png", "layer.png", "planes.tif", "optimised.png"],
    }.items():
        for file in files:
            table = extract(DATA, file)
            assert tuple(table.names) == names, file
            close(table.mean, MEANS)
    for file in ("bits.png", "bits.tif"):
        Image.fromarray(LABELS == 1).save(file)
        close(extract(DATA, file).mean, MEANS[:1])


def test_parts_are_numbered_like_words_although_their_rows_are_uneven(sissr):
    mask = np.zeros((10, 14), bool)
    places = [(1, 0), (0, 5), (1, 10), (7, 0), (6, 5)]
    for top, left in places:
        mask[top : top + 3, left : left + 3] = True
    np.save("m.npy", mask)
    assert sissr("extract", "a.hdr", "--mask=m.npy", "--split", "-o", "s.csv")[0] == 0
    header, *rows = rows_of("s.csv")
    assert header[:5] == ["cube", "region", "x", "y", "pixels"]
    for number, (row, (y, x)) in enumerate(zip(rows, places, strict=True), 1):
        mean = DATA[y : y + 3, x : x + 3].mean(axis=(0, 1))
        close(np.array(row[1:], float), [number, x + 1, y + 1, 9, *mean])
    touching = extract(np.ones((2, 4, 1)), [[1, 2, 0, 1], [0, 1, 0, 0]], split=True)
    assert (touching.names, touching.pixels.tolist()) == (["1_1", "1_2", "2_1"], [2, 1, 1])


def test_unusable_masks_are_named():
    Image.fromarray(LABELS).save("jpeg.png", format="JPEG")
    soft = Image.new("L", (400, 400))
    ImageDraw.Draw(soft).ellipse((50, 50, 350, 330), 255)
    soft.reduce(8).save("soft.png")
    Path("text.png").write_text("x,y")
    for mask, message in [
        ("jpeg.png", "JPEG"),
        ("soft.png", "soft edges"),
        ("text.png", "not an image"),
        (LABELS.T, "10 wide and 14 high, but the image is 14 wide and 10 high"),
        (LABELS * 0, "all 0"),
        (LABELS / 4, "fractions"),
        (DATA, "one image"),
    ]:
        with pytest.raises(InputError, match=message):
            extract(DATA, mask)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x,y\npx,px\n3,2\n13,9", ["1", "2"]),
        ("Tray 4\n\nY (px);Name;X (px)\n2,5;007;3,9\n9;1e3;13\nTotal;;\n", ["007", "1e3"]),
        ("Row\tColumn\tleaf\n2\t3\tgrün\n9\t13\tb c\n", ["grün", "b c"]),
        ("name,x,y\na,3,2\n# moved, twice\n#2,13,9\n", ["a", "#2"]),
        (" ,Area,Mean,X,Y\n5,0,81,3.833,2.500\n6,0,12,13.167,9.500\n", ["5", "6"]),
        (" ,Label,X,Y\n1,a,3,2\n2,a,13,9\n3,Mean,8,5\n4,SD,7,5\n5,Min,3,2\n6,Max,13,9", ["a", "a"]),
        ("index,axis-0,axis-1\n0,1.6,3.4\n1,9.2,12.7\n", ["0", "1"]),
    ],
)
def test_points_as_they_are_saved(text, names):
    table = at_points(text)
    assert table.names == names
    close(table.mean, DATA[[2, 9], [3, 13]])


def test_points_in_a_workbook():
    book = openpyxl.Workbook()
    for row in [("Sample ID", "y", "x"), ("007", 2, 3), (12, 9, 13)]:
        book.active.append(row)
    book.save("p.xlsx")
    table = extract(DATA, points="p.xlsx")
    assert table.names == ["007", "12"]
    close(table.mean, DATA[[2, 9], [3, 13]])


def test_squares_and_discs_may_overlap_and_end_at_the_edge():
    table = at_points("x,y,size,radius\n3,2,3,\n3,2,,1\n0,0,5,\n4,2,,\n", size=2)
    cross = DATA[[1, 2, 2, 2, 3], [3, 2, 3, 4, 3]]
    members = [x.reshape(-1, 31) for x in (DATA[1:4, 2:5], cross, DATA[:3, :3], DATA[1:3, 3:5])]
    assert table.pixels.tolist() == [9, 5, 9, 4]
    close(table.mean, [values.mean(axis=0) for values in members])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x,y\na,14,0\nb,1,1\nc,0,-0.5", r"'a' at \(14, 0\), 'c' at \(0, -1\)"),
        ("3,2\n4,5", "header"),
        ("x (mm),y (mm)\n4,5", "header"),
        ("x;y\n", "no points"),
        ("x,y\n3,2\n4,", "line 3: y is ''"),
        ("x,y,x\n3,2,1", "two columns"),
        ("x,y,size\n3,2,0", "integer size"),
        ("x,y,size,radius\n3,2,1,1", "both"),
        ("index,axis-0,axis-1,axis-2\n0,1,2,3", "three axes"),
    ],
)
def test_unusable_points_are_named(text, message):
    with pytest.raises(InputError, match=message):
        at_points(text)


def test_names_stay_text(sissr):
    Path("p.csv").write_text('name,x,y\n007,1,1\n"=SUM(A1,2)",2,2\n@a,3,3\n')
    assert sissr("extract", "a.hdr", "--points=p.csv", "-o", "s.csv")[0] == 0
    assert [row[1] for row in rows_of("s.csv")[1:]] == ["007", "'=SUM(A1,2)", "'@a"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("light", "degrees"), [("D65", 2), ("FL11", 10)])
def test_lab_agrees_with_colour_science(sissr, light, degrees):
    with np.printoptions():  # The import changes how numpy prints.
        import colour

    grid, year = np.arange(380.0, 1001), {2: 1931, 10: 1964}[degrees]
    patches = [*colour.SDS_COLOURCHECKERS["BabelColor Average"].values()][12:16]
    data = np.array([[np.interp(grid, sd.wavelengths, sd.values) for sd in patches]])
    expected, seen = [], colour.SpectralShape(380, 780, 1)
    observer = colour.MSDS_CMFS[f"CIE {year} {degrees} Degree Standard Observer"].copy().trim(seen)
    power = colour.SDS_ILLUMINANTS[light].copy().align(seen)
    for spectrum in [np.ones(len(grid)), *data[0]]:
        expected.append(
            colour.sd_to_XYZ(spectrum[:401], observer, power, method="Integration", shape=seen)
            / 100
        )
    expected = colour.XYZ_to_Lab(expected[1:], colour.XYZ_to_xy(expected[0]))

    data[..., -1] = np.nan  # No eye sees it.
    write_cube("c.npz", Cube(data, grid))
    np.save("m.npy", [[1, 2, 3, 4]])
    options = "--lab", "--spread", f"--light={light}", f"--observer=cie{year}"
    assert sissr("extract", "c.npz", "--mask=m.npy", *options, "-o", "s.csv")[0] == 0
    header, *rows = rows_of("s.csv")
    start = header.index("L*")
    assert header[start - 1 : start + 4] == ["1000", "L*", "a*", "b*", "sd_380"]
    lab = np.array([row[start : start + 3] for row in rows], float)
    np.testing.assert_allclose(lab, expected, atol=0.1)


def test_lab_is_refused_where_it_would_mean_nothing():
    for cube, message in [
        (Cube(DATA, GRID + 200), "420-680 nm"),
        (Cube(DATA * 4095, GRID), "white at 1"),
        (Cube(DATA, GRID, "radiance"), "--light E"),
    ]:
        with pytest.raises(InputError, match=message):
            extract(cube, LABELS, lab=True)


def test_mistakes_lose_nothing(refusal):
    write_cube("b.npz", Cube(DATA, GRID + 5))
    Path("p.csv").write_text("x,y\n1,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "--resample" in refusal("extract", "a.hdr", "b.npz", "--mask=m.png", "-o", "s.csv")
    for output in ("p.csv", "a.img"):
        assert "input" in refusal("extract", "a.hdr", "--points=p.csv:1", "-o", output, "--force")
    assert "--force" in refusal("extract", "a.hdr", "--mask=m.png", "-o", "p.csv")
    assert "CSV" in refusal("extract", "a.hdr", "--mask=m.png", "-o", "s.xlsx")
    assert "for points" in refusal("extract", "a.hdr", "--mask=m.png", "--size=3", "-o", "s.csv")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_measuring_needs_no_jax():
    script = """if True:
        import sys
        sys.modules["jax"] = None
        from sissr_jax.cli import main
        sys.exit(main("convert a.hdr r.hdr --white a.hdr".split())
            or main("extract r.hdr --mask m.png -o s.csv".split()))
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_calibrated_and_uncalibrated_cubes_do_not_share_a_table(sissr, refusal):
    Image.new("RGB", (14, 10), (150, 150, 150)).save("grey.png")
    sissr("reconstruct", "grey.png", "-o", "relative.npz")
    sissr("reconstruct", "grey.png", "-o", "absolute.npz", "--white=5,5,4,0.18")
    write_cube("counts.npz", Cube(4000 * DATA, GRID))
    write_cube("radiance.npz", Cube(DATA, GRID, "radiance"))
    write_cube("measured.npz", Cube(DATA, GRID, "reflectance"))
    options = "--mask=m.png", "-o", "s.csv", "--force"
    for other in ("relative.npz", "counts.npz", "radiance.npz", "a.hdr"):
        assert "cannot be compared" in refusal("extract", "absolute.npz", other, *options)
    for pair in [("absolute.npz", "measured.npz"), ("relative.npz",) * 2, ("counts.npz", "a.hdr")]:
        assert sissr("extract", *pair, *options)[::2] == (0, "")
    status, _, err = sissr("extract", "measured.npz", "a.hdr", *options)
    assert status == 0 and "a.hdr holds values of an unknown quantity" in err
