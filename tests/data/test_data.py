import functools
import http.server
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from PIL import Image
from sissr_jax.data_builders import cave, patches

import sissr_jax as sj
from sissr_jax.config import Config, DataConfig, TrainConfig
from sissr_jax.data.dataset import SPLITS
from sissr_jax.data.patches import Pool, Sampler
from sissr_jax.data.pool import PoolStream
from sissr_jax.data.sets import Split, prepare


def prepared(name, source="", download=False):
    return prepare(DataConfig(name, str(source), download))


@pytest.fixture
def cave_folder(tmp_path):
    """Simulated scenes in CAVE's layout. Returns the folder and the cubes."""
    random, cubes = np.random.default_rng(0), {}
    for name in ("beads", "watercolors", "clay", "cd"):
        folder = tmp_path / "cave" / f"{name}_ms" / f"{name}_ms"
        folder.mkdir(parents=True)
        (folder / "Thumbs.db").write_bytes(b"")
        top = 255 if name == "watercolors" else 65535
        counts = random.integers(0, top + 1, (6, 8, 31)).astype(np.min_scalar_type(top))
        for band in range(31):
            image = Image.fromarray(counts[..., band])
            image = image.convert("RGBA") if name == "watercolors" else image
            image.save(folder / f"{name}_ms_{band + 1:02}.png")
        cubes[name] = counts / top
    return tmp_path / "cave", cubes


def contents(builder, camera):
    splits = [Split.of(builder, name) for name in ("train", "validation", "test")]
    return [
        {n: scene.spectra for n, scene in zip(split.names, split, strict=True)} for split in splits
    ]


def test_ntire_splits_and_both_mat_flavours(tmp_path, write_ntire, camera):
    cubes = write_ntire(tmp_path, train=(1, 2, 10, 11), test=(451,))
    splits = contents(prepared("ntire2020", tmp_path), camera)
    assert [[int(name[-4:]) for name in split] for split in splits] == [[2, 10], [1, 11], [451]]
    for name, cube in (splits[0] | splits[1] | splits[2]).items():
        np.testing.assert_array_equal(cube, cubes[int(name[-4:])].astype(np.float32))
    assert "tensorflow" not in sys.modules


def test_a_prepared_set_is_reused_only_for_the_same_files(tmp_path, write_ntire, camera):
    write_ntire(tmp_path / "a")
    other = write_ntire(tmp_path / "b", seed=1)
    first = prepared("ntire2020", tmp_path / "a")
    assert prepared("ntire2020", tmp_path / "a").data_dir == first.data_dir
    np.testing.assert_allclose(
        Split.of(prepared("ntire2020", tmp_path / "b"), "test")[0].spectra, other[451]
    )

    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    changed = prepared("ntire2020", tmp_path / "a")
    np.testing.assert_allclose(Split.of(changed, "test")[0].spectra, other[451])
    assert changed.info.metadata["digest"] != first.info.metadata["digest"]


def test_cave_from_a_folder_and_from_a_zip(cave_folder, tmp_path, camera):
    folder, cubes = cave_folder
    for source in (folder, shutil.make_archive(tmp_path / "archive", "zip", folder)):
        splits = contents(prepared("cave", source), camera)
        assert [list(split) for split in splits] == [["beads", "watercolors"], ["clay"], ["cd"]]
        for name, cube in (splits[0] | splits[1] | splits[2]).items():
            np.testing.assert_allclose(cube, cubes[name], rtol=1e-6)


def test_larger_cave_scenes_are_block_averaged(cave_folder, camera, monkeypatch):
    monkeypatch.setattr(cave, "SIDE", 3)
    cube, original = (
        Split.of(prepared("cave", cave_folder[0]), "test")[0].spectra,
        cave_folder[1]["cd"],
    )
    assert cube.shape == (3, 4, 31)
    np.testing.assert_allclose(cube[1, 2], original[2:4, 4:6].mean(axis=(0, 1)), rtol=1e-6)


def test_cave_is_downloaded_only_when_asked_for(cave_folder, tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "archive", "zip", cave_folder[0])
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(cave, "URL", f"http://127.0.0.1:{server.server_port}/archive.zip")
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            with pytest.raises(sj.InputError, match=r"data\.download"):
                prepared("cave")
            assert not requests
            digest = prepared("cave", download=True).info.metadata["digest"]
        finally:
            server.shutdown()
    assert prepared("cave").data_dir.startswith(str(tmp_path / "prepared"))
    assert set(requests) == {"/archive.zip"}
    assert digest == prepared("cave", cave_folder[0]).info.metadata["digest"]
    assert digest == prepared("cave").info.metadata["digest"]


def test_damaged_cave_files_are_named(cave_folder, tmp_path):
    archive = tmp_path / "archive.zip"
    shutil.make_archive(archive.with_suffix(""), "zip", cave_folder[0])
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(sj.InputError, match=r"archive\.zip is truncated"):
        prepared("cave", archive)

    band = cave_folder[0] / "cd_ms/cd_ms/cd_ms_07.png"
    band.write_bytes(band.read_bytes()[:80])
    with pytest.raises(sj.InputError, match=r"cd_ms_07\.png is truncated"):
        prepared("cave", cave_folder[0])
    band.unlink()
    with pytest.raises(sj.InputError, match=r"lacks cd_ms_07\.png"):
        prepared("cave", cave_folder[0])


def test_the_real_cave_benchmark(shared):
    builder, camera = prepared("cave", shared / "data/cave_half"), sj.load_camera()
    splits = [Split(builder, Split.of(builder, name).places, camera, 99.9) for name in SPLITS]
    assert [len(split) for split in splits] == [20, 4, 8]
    assert splits[1].names == ["clay", "fake_and_real_sushi", "glass_tiles", "pompoms"]
    cube = splits[0][splits[0].names.index("watercolors")].spectra
    assert cube.shape == (256, 256, 31)
    assert np.percentile((cube @ camera.response).max(axis=-1), 99.9) == pytest.approx(1)


def test_the_splits_of_patches_share_no_reflectance(camera):
    def shapes(spectra):
        return np.asarray(sj.normalize(spectra.reshape(-1, 31)))

    palettes, builder = patches.palettes(), prepared("patches")
    assert sum(map(len, palettes.values())) == 289
    for split in palettes:
        pixels = shapes(Split.of(builder, split)[0].spectra[::4, ::4])
        for name, palette in palettes.items():
            distance = np.linalg.norm(pixels[:, None] - shapes(palette), axis=-1).min(axis=1)
            assert distance.max() < 1e-5 if name == split else distance.min() > 1e-3


def test_the_pool_depends_only_on_the_step_and_passes_over_every_cube(
    tmp_path, write_ntire, camera
):
    write_ntire(tmp_path, train=range(1, 6), shape=(4, 5))
    write_ntire(tmp_path, train=range(6, 9), shape=(6, 3))
    cubes = Split.of(prepared("ntire2020", tmp_path), "train")
    config = Config(data=DataConfig(pool=3, refresh_every=2))
    with ThreadPoolExecutor(1) as reader:
        stream, seen = PoolStream(cubes, config, reader), set()
        for step in range(10):
            pool, fresh = stream.at(step), PoolStream(cubes, config, reader).at(step)
            jax.tree.map(np.testing.assert_array_equal, pool, fresh)
            for cube, (height, width) in zip(*map(np.array, pool[:2]), strict=True):
                seen.add(cube[:height, :width].tobytes())
    assert seen == {scene.spectra.tobytes() for scene in cubes}


def test_patches_come_from_everywhere_inside_a_cube_and_never_from_its_padding(camera):
    cubes = np.zeros((1, 8, 8, 31), np.float32)
    cubes[0, :4, :5] = np.arange(1, 21).reshape(4, 5, 1)
    pool = Pool(cubes, np.array([[4, 5]]))
    for flip, kinds in ((False, 6), (True, 48)):
        sample = Sampler(camera, sj.Scenario("ideal"), TrainConfig(batch=1000, patch=3, flip=flip))
        batch = jax.jit(sample)(jax.random.key(0), pool)
        assert batch.spectra.min() > 0
        assert len(np.unique(batch.spectra[..., 0], axis=0)) == kinds
        np.testing.assert_allclose(batch.rgb, batch.spectra[..., :3], rtol=1e-5)


def test_patch_borders_have_no_demosaicing_artefact(camera):
    # Bilinear demosaicing is exact on a ramp, except at the edge of what it is given.
    ramp = np.add.outer(np.arange(16), np.arange(16))[None, ..., None] / 40 * np.ones(31)
    quiet = sj.Scenario("real", bits=24, electrons=1e12, dark_noise=0.0)
    sample = Sampler(camera, quiet, TrainConfig(batch=8, patch=6, flip=True))
    batch = jax.jit(sample)(jax.random.key(0), Pool(ramp, np.array([[16, 16]])))
    np.testing.assert_allclose(batch.rgb, batch.spectra[..., :3], atol=1e-4)
    assert np.abs(sj.simulate(jax.random.key(0), ramp, camera, quiet) - ramp[..., :3]).max() > 0.01


def test_every_patch_has_fresh_noise_and_its_own_gain(camera):
    pool = Pool(np.full((1, 10, 10, 31), 0.5), np.array([[10, 10]]))
    sample = Sampler(camera, sj.Scenario("real"), TrainConfig(batch=200, patch=6, gain_range=10.0))
    batch = jax.jit(sample)(jax.random.key(0), pool)
    assert len(np.unique(batch.rgb, axis=0)) == 200
    assert np.quantile(np.log10(batch.gain), [0, 0.5, 1]) == pytest.approx([-1, 0, 1], abs=0.2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_host_memory_does_not_grow_with_the_data_set(tmp_path, write_ntire):
    script = """if True:
        import sys
        from sissr_jax.config_files import load_config
        from sissr_jax.training.loop import train
        settings = "budget=tiny,data.pool=2,data.refresh_every=1,train.steps=100"
        config = load_config(f"ntire2020:{settings}", {"data.source": sys.argv[1]})
        train(config, sys.argv[1] + "/run")
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    peaks = []
    for count in (8, 80):  # 64 and 640 MB in float32.
        folder = tmp_path / str(count)
        write_ntire(folder, train=range(1, count + 1), test=(451,), shape=(256, 256))
        peaks.append(int(subprocess.check_output([sys.executable, "-c", script, folder])))
        shutil.rmtree(folder)
    assert peaks[1] < 1.2 * peaks[0]
