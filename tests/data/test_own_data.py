import json

import numpy as np
import pytest
from PIL import Image
from sissr_jax.data_builders.splits import split_scenes

import sissr_jax as sj
from sissr_jax.colour_tables import reflectances
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.data.loading import open_dataset
from sissr_jax.physics.bands import VISIBLE

UNEVEN = 450 + 200 * np.linspace(0, 1, 28) ** 1.3


def scene(seed, grid=VISIBLE, shape=(16, 24)):
    """A simulated cube: blocks of 8x8 pixels, each one measured reflectance."""
    choice = np.random.default_rng(seed).integers(190, 289, (shape[0] // 8, shape[1] // 8))
    return np.kron(reflectances(grid)[choice], np.ones((8, 8, 1)))


def save_image(path, rgb):
    Image.fromarray(np.round(255 * np.clip(rgb, 0, 1)).astype(np.uint8)).save(
        path, quality=100, subsampling=0
    )


def dataset(spec, source, **settings):
    return open_dataset(parse_config(load_config(spec, {"data.source": str(source)} | settings)))


@pytest.mark.parametrize("curves", ["nikon5100", "data/cameras/Nikon_Z6_ssf.csv"])
def test_a_folder_of_uneven_cubes_with_zeros_and_nan(sissr, tmp_path, request, curves):
    if "/" in curves:
        curves = request.getfixturevalue("shared") / curves
    for seed, name in enumerate(["a.mat", "b.hdr", "c.tif", "d.npz", "more/e.h5", "f"]):
        cube = scene(seed, UNEVEN, (16, 24) if seed % 2 else (24, 16))
        cube[:3, :3], cube[8, 8, 5], cube[9, 4], cube[5, 5, 0] = 0, np.nan, np.nan, 0
        sj.write_cube(tmp_path / "cubes" / name, sj.Cube(4095 * cube, UNEVEN))

    settings = f"--config.data.source={tmp_path}/cubes", f"--config.camera.name={curves}"
    status, _, err = sissr(
        "train", "--config=folder:budget=tiny", *settings, "--workdir", tmp_path / "run"
    )
    assert status == 0
    assert "28 bands on 450-650 nm" in err
    assert "0.52% NaN" in err
    scores = json.loads(sissr("evaluate", tmp_path / "run", "--json")[1])["results"]
    assert [row["mrae"] for row in scores] == pytest.approx([scores[0]["mrae"]] * 5, rel=1e-4)
    model = sj.load_model(tmp_path / "run")
    np.testing.assert_allclose(model.camera.response, sj.load_camera(curves, UNEVEN).response, 1e-4)
    assert model.reconstruct(np.ones((3, 5, 3))).shape == (3, 5, 28)


def test_a_scene_keeps_its_split_when_others_come():
    names = [f"scene{i}" for i in range(400)]
    splits = split_scenes(names)
    assert split_scenes(names[:100]).items() <= splits.items()
    assert 25 < list(splits.values()).count("test") < 55
    assert sorted(split_scenes(names[:3]).values()) == ["test", "train", "validation"]


def test_folders_can_decide_the_split():
    splits = split_scenes(["Train/a", "Train/b", "test/c"])
    assert (splits["test/c"], sorted(splits.values())) == ("test", ["test", "train", "validation"])
    assert split_scenes(["in/train/a", "in/val/b", "out/test/c"])["out/test/c"] == "test"
    with pytest.raises(sj.InputError, match="d is outside"):
        split_scenes(["train/a", "d"])


def test_cubes_on_other_grids_are_resampled_only_when_asked(tmp_path):
    for name, grid in {"a": VISIBLE, "b": VISIBLE + 0.2, "c": np.arange(390, 720, 5)}.items():
        sj.write_cube(tmp_path / f"{name}.npz", sj.Cube(np.ones((4, 4, 1)) * grid, grid))
    with pytest.raises(sj.InputError, match=r"c\.npz has other bands.*data\.resample"):
        dataset("folder", tmp_path)
    found = dataset("folder:data.white_percentile=0", tmp_path, **{"data.resample": "450:650:100"})
    for split in ("train", "validation", "test"):
        np.testing.assert_allclose(found.split(split)[0].spectra[0, 0], [450, 550, 650], rtol=1e-6)


def test_a_folder_of_new_cubes_can_be_scored_whole(sissr, trained, tmp_path):
    (tmp_path / "test").mkdir()
    for seed in (1, 2):
        np.save(tmp_path / f"test/s{seed}.npy", scene(seed))
        Image.new("L", (24, 16)).save(tmp_path / f"test/s{seed}_mask.png")
    out = sissr(
        "evaluate", trained, "--data=folder", "--source", tmp_path, "--split=all", "--json"
    )[1]
    assert list(json.loads(out)["scenes"]) == ["test/s1", "test/s2"]


@pytest.mark.parametrize(
    ("factors", "extra", "message"),
    [
        ([1, 1, 0], "notes.txt", "s2 is entirely black"),
        ([1, 1, 1], "lost.img", "lost.img has no ENVI header"),
        ([1, 1], "notes.txt", "has no"),
        ([1e-3] * 3, "notes.txt", "lower evaluate.floor"),
    ],
)
def test_cubes_that_cannot_be_learnt_from_are_refused(refusal, tmp_path, factors, extra, message):
    for seed, factor in enumerate(factors):
        sj.write_cube(tmp_path / f"s{seed}.npz", sj.Cube(factor * scene(seed), VISIBLE))
    (tmp_path / extra).touch()
    config = (
        "--config=folder:budget=tiny,data.white_percentile=0",
        f"--config.data.source={tmp_path}",
    )
    assert message in refusal("train", *config, "--workdir", tmp_path / ".run")


def test_files_without_wavelengths_need_them_from_the_config(tmp_path):
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.ones((8, 8, 5)))
    with pytest.raises(sj.InputError, match=r"data\.wavelengths"):
        dataset("folder", tmp_path)
    camera = dataset("folder:data.wavelengths=450,650", tmp_path).camera
    assert camera.wavelengths.tolist() == [450, 500, 550, 600, 650]


def test_measured_images_are_used_and_give_the_camera(camera, tmp_path):
    for seed in range(12):
        np.save(tmp_path / f"s{seed}.npy", scene(seed))
        save_image(tmp_path / f"s{seed}_RGB.png", scene(seed) @ camera.response * [0.5, 1, 0.7])
    with pytest.raises(sj.InputError, match=r"data\.encoding"):
        dataset("folder:scenario=measured", tmp_path)
    found = dataset("folder:scenario=measured,data.encoding=linear", tmp_path)
    spectra, rgb = found.split("test")[0]
    np.testing.assert_allclose(rgb, spectra @ camera.response * [0.5, 1, 0.7], atol=0.51 / 255)
    np.testing.assert_allclose(spectra @ found.camera.response, rgb, atol=0.01)


def test_the_official_clean_images_of_ntire2020(tmp_path, write_ntire):
    camera = sj.load_camera("cie1964")
    for number, cube in write_ntire(tmp_path).items():
        folder = tmp_path / f"NTIRE2020_{'Train' if number <= 450 else 'Validation'}_Clean"
        folder.mkdir(exist_ok=True)
        official = np.floor(255 * np.clip(cube @ (255 * camera.response) / 256, 0, 1))
        save_image(folder / f"ARAD_HS_{number:04}_clean.png", official / 255)
    images = []
    for scenario in ("measured", "clean"):
        found = dataset(f"ntire2020:scenario={scenario}", tmp_path)
        images.append(found.image(found.noise_key(0), found.split("test")[0]))
    assert np.mean(np.abs(images[0] - images[1]) < 1e-6) > 0.995


@pytest.mark.parametrize("method", ["sissr", "linear"])
def test_auto_exposed_arad_images_are_scored_raw_and_aligned(sissr, camera, tmp_path, method):
    for folder in ("Train_Spec", "Train_RGB"):
        (tmp_path / folder).mkdir()
    for number in (1, 2, 3, 4, 5, 901):
        cube = sj.Cube(scene(number) * (0.1 if number == 901 else 1), VISIBLE)
        sj.write_cube(tmp_path / f"Train_Spec/ARAD_1K_{number:04}.mat", cube, mat_version="7.3")
        rgb = cube.data @ camera.response
        save_image(tmp_path / f"Train_RGB/ARAD_1K_{number:04}.jpg", 0.18 * rgb / rgb.mean())
    assert dataset("arad_1k", tmp_path).split("test")[0].rgb is None

    config = f"--config=arad_1k:backbone=unet,method={method},scenario=measured,budget=tiny"
    run = tmp_path / "run"
    status, out, err = sissr("train", config, f"--config.data.source={tmp_path}", "--workdir", run)
    assert (status, "scale-aligned MRAE" in out, "residual" in err) == (0, True, True)
    (row,) = json.loads(sissr("evaluate", run, "--gains=1", "--json")[1])["results"]
    assert row["aligned_rmse"] < row["rmse"] / 3
    assert "cannot be simulated" in sissr("evaluate", run, "--exposure")[2]
    assert sissr("report", run)[0] == 0
    table = (run / "report/scale_aligned.csv").read_text()
    assert "raw MRAE (%)" in table
    assert f"{row['aligned_mrae']:.2f}" in table
