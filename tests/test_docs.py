"""Runs the examples of the manual on simulated files."""

import glob
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import sissr_jax as sj

ROOT = Path(__file__).parent.parent
TINY = "--config.budget=tiny"


@pytest.fixture
def run(sissr, tmp_path, monkeypatch):
    """Returns a function that runs the only command of a page that contains a given text."""
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run_command(page, text, *more):
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
        (line,) = (x for x in "".join(blocks).replace("\\\n", "").splitlines() if text in x)
        words = [x for word in shlex.split(line)[1:] for x in glob.glob(word) or [word]]  # noqa: PTH207
        status, out, err = sissr(*words, *more)
        assert status == 0, err
        return out

    return run_command


@pytest.fixture
def toolbox_folder(run, camera):
    """Writes simulated scenes in the layout of the MST++ toolbox. Returns the test scene."""
    for folder in ("Train_RGB", "Test_RGB"):
        Path("dataset", folder).mkdir(parents=True)
    for number in (1, 2, 901):
        colours = np.random.default_rng(number).uniform(0.1, 1, (33, 33, 3))
        cube = np.kron(8 * colours @ camera.response.T + 0.01, np.ones((8, 8, 1))).astype("f4")
        name = f"ARAD_1K_{number:04}"
        path = f"dataset/Train_Spec/{name}.mat"
        sj.write_cube(path, sj.Cube(cube, camera.wavelengths), mat_version="7.3")
        image = Image.fromarray(np.uint8(255 * cube @ camera.response))
        image.save(f"dataset/Train_RGB/{name}.jpg")
    image.save("dataset/Test_RGB/ARAD_1K_0951.jpg")
    return np.asarray(Image.open(f"dataset/Train_RGB/{name}.jpg"), "f4"), cube


def toolbox_mrae(apply, variables, image, cube):
    """Returns the MRAE as the toolbox computes it, but in percent."""
    estimate = jax.jit(apply)(variables, (image - image.min()) / np.ptp(image))
    return 100 * np.mean((np.abs(estimate - cube) / cube)[128:-128, 128:-128])


def errors_of(out):
    return [row["mrae"] for row in json.loads(out)["results"]]


@pytest.mark.slow
def test_the_custom_loop():
    out = subprocess.check_output([sys.executable, ROOT / "docs/examples/own_loop.py"], text=True)
    first, last, *errors = (float(line.split(": ")[1]) for line in out.splitlines())
    assert "on 4 devices" in out
    assert last < first
    assert errors == pytest.approx([errors[0]] * 5, abs=0.011)


@pytest.mark.parametrize("name", ["my_loss.py", "my_method.py", "my_data.py"])
def test_the_examples_are_shown_whole(name):
    example = (ROOT / "docs/examples" / name).read_text("utf-8")
    assert f"```python\n{example}```" in (ROOT / "docs/extending.md").read_text("utf-8")


def test_the_custom_loss(tiny, tmp_path):
    example = ROOT / "docs/examples/my_loss.py"
    sj.train(tiny(train__loss=f"{example}:curvature"), tmp_path)
    first, *_, last = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert last["loss"] < first["loss"]


def test_the_custom_method(run):
    run("extending.md", "--workdir runs/method", TINY)
    errors = errors_of(run("extending.md", "evaluate runs/method", "--json"))
    assert errors == pytest.approx([errors[0]] * 5, rel=1e-4) and 0 < errors[0] < 100


def test_the_custom_data_set(run):
    Path("my_cubes").mkdir()
    for split, names in {"train": "a b", "validation": "c", "test": "d"}.items():
        Path(f"my_cubes/{split}.txt").write_text(names)
    for seed, name in enumerate("abcd"):
        np.save(f"my_cubes/{name}", np.random.default_rng(seed).integers(2000, 4096, (16, 16, 16)))
    run("extending.md", "--workdir runs/data", TINY)
    out = run("extending.md", "evaluate runs/data", "--json", "--save=saved")
    assert [path.name for path in Path("saved").iterdir()] == ["d.mat"]
    estimate, reference = sj.read_cube("saved/d.mat"), np.load("my_cubes/d.npy") / 4095
    np.testing.assert_array_equal(estimate.wavelengths, np.arange(400, 701, 20))
    expected = 100 * np.mean(np.abs(estimate.data - reference) / reference)
    assert errors_of(out)[2] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "recipe"), [("cave", "cave:backbone=unet,"), ("mst_plus_plus", "mst_plus_plus:")]
)
def test_the_recipe_of_a_custom_backbone(name, recipe):
    custom = sj.load_config(f"{name}:backbone=my_file.py:Net,budget=paper")
    assert custom.train == sj.load_config(f"{recipe}budget=paper").train


def test_the_toolbox_page_describes_its_configs():
    page = (ROOT / "docs/toolbox.md").read_text("utf-8")
    rows = re.findall(r"`(\S+)` \| (\d) stages? of width (\d+), for (\S+) steps \| `(\w+)`", page)
    assert len(rows) == 3
    for name, stages, width, steps, method in rows:
        config = sj.load_config(name)
        network = sj.backbones.MSTPlusPlus(**config.options)
        assert (network.stages, network.width or network.bands) == (int(stages), int(width))
        assert (f"{config.train.steps:,}", config.method) == (steps, method)
    awan = sj.load_config(re.search(r"--config (\S+awan)`", page)[1])
    assert (awan.options.width, awan.train.learning_rate, awan.train.patch) == (96, 1e-4, 128)


@pytest.mark.slow
def test_the_toolboxs_recipe_is_trained_scored_and_submitted(run, toolbox_folder):
    run("toolbox.md", "train", TINY, "--config.backbone=hscnn_r")  # It compiles sooner.
    model = sj.load_model("runs/mst")
    expected = toolbox_mrae(model.method.backbone.apply, model.variables, *toolbox_folder)
    errors = errors_of(run("toolbox.md", "evaluate runs/mst", "--json"))
    assert errors == pytest.approx([expected], rel=1e-3)
    run("toolbox.md", "--submission")
    with zipfile.ZipFile("entry.zip") as entry:
        assert sj.read_cube(entry.extract("ARAD_1K_0951_crop.mat")).data.shape == (8, 8, 31)


@pytest.mark.slow
def test_the_toolboxs_checkpoint_is_imported_and_scored(run, toolbox_folder, vector):
    torch = pytest.importorskip("torch", reason="needs the optional torch extra")
    state = vector("mst_plus_plus")[0]
    tensors = {key: torch.from_numpy(value) for key, value in state.items()}
    torch.save({"epoch": 1, "state_dict": tensors}, "mst_plus_plus.pth")
    run("toolbox.md", "sissr import")
    module, variables = sj.backbones.from_torch("mst_plus_plus", state)
    expected = toolbox_mrae(module.apply, variables, *toolbox_folder)
    errors = errors_of(run("toolbox.md", "evaluate runs/imported", "--json"))
    assert errors == pytest.approx([expected], rel=1e-3)


def test_the_tutorial_shows_its_network():
    example = (ROOT / "docs/examples/my_net.py").read_text("utf-8")
    assert f"```python\n{example}```" in (ROOT / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorial(run):
    page, short = (ROOT / "docs/tutorial.md").read_text("utf-8"), "--config.train.steps=5"
    run("tutorial.md", "options.attention", TINY, short)
    run("tutorial.md", "backbone=unet", TINY, short)
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[1], {})
    Path("my_net.py").write_text("raise SystemExit")
    assert "Against the baseline" in run("tutorial.md", "sissr report")
    table = Path("runs/paper/report/results.tex").read_text("utf-8")
    names = [line.split(" & ")[0] for line in table.splitlines() if " & " in line]
    assert names == ["Method", "Linear", "UNet", "HSCNN-R", "Ours, no attention", "Ours"]
    assert "Not shown" not in Path("runs/paper/report/report.html").read_text("utf-8")

    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    preamble, body = re.search(r"```latex\n% (.*?)\n(.*?)```", page, re.S).groups()
    document = rf"\documentclass{{article}}{preamble}\begin{{document}}{body}\end{{document}}"
    Path("runs/paper/report/paper.tex").write_text(document)
    command = "pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"
    subprocess.run(command, cwd="runs/paper/report", check=True)


def test_the_backbone_of_shared_layers():
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/backbones.md").read_text("utf-8"), re.S
    )
    exec(code, names := {"__name__": "example"})
    run, rgb = names["Net"](31).init_with_output, np.ones((4, 5, 3), np.float32)
    output, variables = jax.eval_shape(run, jax.random.key(0), rgb)
    assert output.shape == (4, 5, 31) and variables["params"]["Dense_0"]["kernel"].shape == (31, 31)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def write_smooth_cubes(folder, bands):
    """Writes simulated scenes whose spectra have six degrees of freedom, and returns one."""
    random, waves = (
        np.random.default_rng(0),
        np.cos(np.outer(range(6), np.linspace(0, 3, len(bands)))),
    )
    for split, count in {"train": 8, "validation": 1, "test": 2}.items():
        for number in range(count):
            patches = 0.2 * np.exp(0.3 * random.standard_normal((10, 10, 6)) @ waves)
            cube = sj.Cube(np.kron(patches, np.ones((4, 4, 1))).astype("f4"), bands)
            sj.write_cube(f"{folder}/{split}/{number}.hdr", cube)
    return cube


@pytest.mark.slow
def test_one_network_for_any_camera(run, write_cameras):
    write_smooth_cubes("my_cubes", np.arange(400.0, 701, 10))
    write_cameras(Path("cameras.csv"), 3)
    write_cameras(Path("other_cameras.csv"), 2, seed=1)
    Image.new("RGB", (20, 16), (200, 120, 40)).save("photo.jpg")
    run("cameras.md", "--workdir runs/any", TINY)
    assert run("cameras.md", "evaluate runs/any").count("unseen") == 2
    assert "other_cameras.csv MRAE" in run("cameras.md", "report runs/any")
    run("cameras.md", "export runs/any")
    run("cameras.md", "--model any.npz")
    model, srgb = sj.load_model("runs/any"), sj.load_camera("srgb")
    expected = model.reconstruct(sj.read_photo("photo.jpg").rgb, srgb)
    np.testing.assert_allclose(sj.read_cube("cube.hdr").data, expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last", "more"),
    [(1000, {"NIR": 850}), (700, {"violet": 410, "deep": 680})],
    ids=["nir", "five"],
)
def test_more_channels_beat_their_own_rgb(run, write_cameras, last, more):
    bands, centres = np.arange(400.0, last + 1, 10), {"R": 600, "G": 535, "B": 460} | more
    sj.write_cube("wide_cube.hdr", cube := write_smooth_cubes("wide_cubes", bands))
    write_cameras(Path("rgb_nir.csv"), 1, centres, wavelengths=bands)
    short = "--config.train.steps=300", "--config.train.patch=12", "--config.backbone=hscnn_r"
    errors = []
    for channels in (",".join(centres), "R,G,B"):
        shutil.rmtree("runs", ignore_errors=True)
        run("cameras.md", "--workdir runs/nir", f"--config.camera.channels={channels}", *short)
        run("cameras.md", "simulate wide_cube.hdr", f"--channels={channels}", "--force")
        run("cameras.md", "--model runs/nir", "--force")
        errors.append(float(sj.measures.mrae(cube.data, sj.read_cube("estimate.hdr").data)))
    assert errors[0] < 0.8 * errors[1] < 40
