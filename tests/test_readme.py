"""Runs every `sissr` command and Python block of the README, and checks the results."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from sissr_jax.data_builders import cave

import sissr_jax as sj

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
# Unpacking fails if the README gains a block that no test runs.
METHOD, GAIN_SWEEP, LOSS, PHOTO = re.findall(r"```python\n(.*?)```", README, re.S)
BLOCKS = "".join(re.findall(r"```sh\n(.*?)```", README, re.S)).replace("\\\n", "")
COMMANDS = [shlex.split(x, comments=True)[1:] for x in BLOCKS.splitlines() if x[:6] == "sissr "]
BANDS = np.arange(400.0, 701, 10)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(text):
    """Returns the README's only command that contains this text."""
    (words,) = (words for words in COMMANDS if text in " ".join(words))
    return words


@pytest.fixture
def run(sissr, request):
    """Returns a function that runs the test's next command in CHECKED_BY and returns its output."""
    texts = iter(CHECKED_BY[request.function.__name__])

    def run_next(*more):
        status, out, err = sissr(*command(next(texts)), *more)
        assert status == 0, err
        return out

    yield run_next
    assert next(texts, None) is None


CHECKED_BY = {
    "test_a_jpeg_is_reconstructed_and_viewed": ["reconstruct photo.jpg", "view"],
    "test_a_raw_file_is_calibrated_and_measured": ["photo.nef", "extract"],
    "test_cave_is_trained_scored_and_reported": ["--config cave", "evaluate", "report"],
    "test_the_custom_loss_is_trained_on": ["--config demo"],
    "test_two_cubes_are_compared": ["compare"],
    "test_a_folder_is_trained_and_exported": ["--config folder", "export"],
}


def test_every_command_is_checked():
    checked = [command(text) for texts in CHECKED_BY.values() for text in texts]
    assert sorted(checked) == sorted(COMMANDS)


def smooth_cube(seed, side=32):
    curves = np.cos(np.outer([0, 1.3, 2.9], np.linspace(0, np.pi, 31))) ** 2
    return np.random.default_rng(seed).uniform(0.1, 1, (side, side, 3)) @ curves / 3


def numbers(line):
    return [float(word) for word in re.findall(r"(?<!\S)-?\d[\d.e+-]*", line)]


def printed_array(capsys):
    return np.float64(capsys.readouterr().out.strip("[]\n").split())


@pytest.mark.usefixtures("full_precision")
def test_the_method_is_that_of_the_library(capsys):
    exec(METHOD, names := {})
    assert capsys.readouterr().out == "True\n"
    apply = sj.methods.sissr(names["backbone"].apply, names["camera"])
    expected = apply(names["variables"], names["rgb"])
    assert expected.shape == (16, 16, 31) and expected.max() > 0.1
    np.testing.assert_allclose(names["spectra"], expected, atol=1e-6)


def test_the_gain_sweep_is_that_of_the_library(trained, capsys):
    shutil.copytree(trained, "runs/a")
    exec(GAIN_SWEEP, names := {})
    model, rgb, spectra = (names[name] for name in ("model", "rgb", "spectra"))
    expected = sj.gain_sweep(model.apply, model.variables, rgb, spectra, [0.01, 1, 100])["mrae"]
    np.testing.assert_allclose(printed_array(capsys), expected, rtol=1e-4)


def test_the_custom_loss_is_trained_on(run):
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    assert LOSS in Path("docs/examples/my_loss.py").read_text("utf-8")
    run("--config.budget=tiny")
    first, *_, last = map(json.loads, Path("runs/loss/metrics.jsonl").read_text().splitlines())
    assert last["loss"] == pytest.approx(last["loss/mrae"] + last["loss/curvature"], rel=1e-5)
    assert 0 < last["loss/curvature"] < first["loss/curvature"]


def test_a_jpeg_is_reconstructed_in_python(capsys):
    Image.new("RGB", (64, 48), (118, 118, 118)).save("photo.jpg")
    exec(PHOTO, {})
    assert capsys.readouterr().out == "(48, 64, 31)\n"
    np.testing.assert_allclose(sj.read_cube("cube.mat").data[..., 5:26], 0.181, rtol=0.05)


def test_a_jpeg_is_reconstructed_and_viewed(run):
    Image.new("RGB", (16, 12), (118, 118, 118)).save("photo.jpg")  # An 18% grey.
    run()
    cube, low, high = (sj.read_cube(f"cube{part}.hdr").data for part in ("", "_low", "_high"))
    assert cube.shape == (12, 16, 31)
    np.testing.assert_allclose(cube[..., 5:26], 0.181, rtol=0.05)
    assert (low < cube).all() and (cube < high).all()
    run()
    assert "90%" in Path("cube.html").read_text("utf-8")


def test_a_raw_file_is_calibrated_and_measured(run):
    greys = np.full((260, 460), 0.2)
    greys[200:240, 390:430], greys[:40] = 1, 0.6
    camera = sj.load_camera("nikon5100", balance=False)
    white = (560 / BANDS) ** 5 / np.expm1(1.4388e7 / (BANDS * 3200)) @ camera.response
    counts = np.uint16(30000 * greys[..., None] * white / white.max())
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Test")]
    tifffile.imwrite("photo.nef", counts, photometric="rgb", extratags=tags, metadata=None)
    with tifffile.TiffFile("photo.nef", mode="r+") as file:  # The content decides the format.
        file.pages.first.tags["PhotometricInterpretation"].overwrite(34892)
    assert "absolute reflectance" in run()
    np.testing.assert_allclose(sj.read_cube("raw.hdr").data[..., 5:26].mean(-1), greys, rtol=0.02)

    Image.fromarray(np.uint8((greys == 0.6) + 2 * (greys == 0.2))).save("samples.png")
    run()
    table = np.genfromtxt("spectra.csv", delimiter=",", names=True, encoding="utf-8-sig")
    np.testing.assert_allclose(table["550"], [0.6, 0.2], rtol=0.05)


@pytest.mark.parametrize(("patch", "asked"), [(None, 1), ("702,930,30,0.9", 0.9)])
def test_the_raw_example_gives_a_real_photos_white_its_reflectance(sissr, shared, patch, asked):
    shutil.copy(shared / "data/samples/colorchart.dng", "photo.nef")
    words = command("photo.nef")
    x, y = map(int, (patch or words[-1]).split(",")[:2])
    assert sissr(*words[:-1], patch or words[-1])[0] == 0
    square = sj.open_cube("raw.hdr").data[y - 15 : y + 15][:, x - 15 : x + 15, 5:26]
    assert np.median(square.mean(axis=-1)) == pytest.approx(asked, rel=0.03)


@pytest.mark.slow
def test_cave_is_trained_scored_and_reported(run, tmp_path, monkeypatch, capsys):
    for seed, name in enumerate(("beads", "egg", "clay", "cd")):
        Path("cave").mkdir(exist_ok=True)
        for band, plane in enumerate(np.uint16(65535 * smooth_cube(seed)).transpose(2, 0, 1), 1):
            Image.fromarray(plane).save(f"cave/{name}_ms_{band:02}.png")
    monkeypatch.setattr(cave, "_download", lambda _: tmp_path / "cave")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    run("--config.budget=tiny")

    rows = [numbers(line) for line in run().splitlines() if re.match(r"\s*\d", line)]
    gains, errors = np.array(rows)[:, :2].T
    assert gains.tolist() == [0.1, 0.5, 1, 2, 10]
    assert 0 < errors[0] < 100 and errors == pytest.approx(errors[0], abs=0.011)
    (row,) = (line for line in run().splitlines() if line.startswith("unet"))
    assert numbers(row)[0] == pytest.approx(errors[2], abs=0.011)
    assert Path("runs/a/report/report.html").exists()

    exec(GAIN_SWEEP, {})
    errors = printed_array(capsys)
    assert errors == pytest.approx([errors[0]] * 3, rel=1e-4)


def test_two_cubes_are_compared(run):
    for name, gain in {"reference.mat": 1, "estimate.mat": 1.1}.items():
        sj.write_cube(name, sj.Cube(gain * smooth_cube(0), BANDS))
    scores = dict(re.findall(r"\b(MRAE|SAM) +(\S+)", run()))
    assert (float(scores["MRAE"]), float(scores["SAM"])) == pytest.approx((10, 0), abs=0.01)


@pytest.mark.slow
def test_a_folder_is_trained_and_exported(run, camera):
    for seed in range(3):
        sj.write_cube(f"my_cubes/{seed}.npz", sj.Cube(smooth_cube(seed), BANDS))
    np.savetxt("my_camera.csv", np.c_[BANDS, camera.response], delimiter=",")
    run("--config.train.steps=3", "--config.train.batch=2")
    run()
    exported, rgb = sj.load_model("mine.npz"), np.float32(smooth_cube(9) @ camera.response)
    np.testing.assert_allclose(exported.camera.response, camera.response, atol=1e-3)
    np.testing.assert_allclose(
        exported.reconstruct(rgb), sj.load_model("runs/mine").reconstruct(rgb)
    )
