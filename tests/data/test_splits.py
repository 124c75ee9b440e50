"""Splits that stay, and scenes that are known again."""

import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sissr_jax.data_builders.folder import Folder
from sissr_jax.data_builders.splits import split_scenes

import sissr_jax as sj
from sissr_jax.config import DataConfig
from sissr_jax.data.dataset import SPLITS
from sissr_jax.data.fingerprints import find_duplicates, fingerprint
from sissr_jax.data.pool import pool_size
from sissr_jax.data.sets import Split, prepare


def cube(seed, shape=(8, 8, 31)):
    return np.random.default_rng(seed).uniform(0.1, 1, shape).astype("f4")


def fill(folder, *numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        np.save(folder / f"s{number}.npy", cube(number))
    return str(folder)


def splits(source, **options):
    builder = prepare(DataConfig("folder", source, **options))
    return {name: split for split in SPLITS for name in Split.of(builder, split).names}


@given(st.permutations([f"s{i}" for i in range(12)]))
def test_no_scene_moves_as_a_small_folder_grows(names):
    earlier = split_scenes(names[:3])
    for count in range(4, len(names)):
        later = split_scenes(names[:count], earlier)
        assert earlier.items() <= later.items() and set(later.values()) == set(SPLITS)
        earlier = later


def test_a_split_depends_on_the_folder_alone_and_skips_what_is_named(tmp_path):
    splits(fill(tmp_path, *range(5)))
    six = splits(fill(tmp_path, 5))
    assert six == split_scenes([f"s{number}" for number in range(6)])
    assert splits(str(tmp_path), skip="s5, s0").keys() == six.keys() - {"s0", "s5"}


def test_an_earlier_split_does_not_take_a_scene_out_of_its_test_folder():
    earlier = {"test/a": "train", "train/b": "validation"}
    found = split_scenes(["test/a", "train/b", "train/c"], earlier)
    assert found == {"test/a": "test", "train/b": "validation", "train/c": "train"}


@pytest.mark.parametrize(
    "folders",
    [
        ("training", "validating", "testing"),
        ("Train_Spec", "Valid_Spec", "Test_Spec"),
        ("trainset", "dev", "eval"),
        ("x/TrainData", "x/val2022", "y/test-set"),
    ],
)
def test_folders_decide_under_their_usual_names(folders):
    assert list(split_scenes([f"{folder}/a" for folder in folders]).values()) == list(SPLITS)


def test_a_subject_that_sounds_like_a_split_decides_nothing():
    names = [f"{folder}/{i}" for folder in ("test_tubes", "leaves") for i in range(40)]
    assert {split for name, split in split_scenes(names).items() if "tubes" in name} == set(SPLITS)


def test_builders_serve_their_own_source_and_survive_pickling(tmp_path):
    for name, numbers in {"a": (0, 1, 2), "b": (3, 4, 5)}.items():
        builder = Folder(source=fill(tmp_path / name, *numbers), config=None)
        builder.prepare()
        again = pickle.loads(pickle.dumps(builder))
        assert (again.source, again.data_dir) == (builder.source, builder.data_dir)
        assert sorted(Split.of(again, *SPLITS).names) == [f"s{number}" for number in numbers]


@given(st.integers(0, 1000), st.floats(1e-3, 1e4))
def test_a_scene_is_known_at_any_gain_depth_and_size(seed, gain):
    scene = cube(seed, (12, 20, 31))
    copies = [gain * scene, np.round(4095 * scene), np.kron(scene, np.ones((2, 2, 1), "f4"))]
    known = [fingerprint(cube(seed + 1, scene.shape)), fingerprint(scene)]
    assert find_duplicates([fingerprint(copy) for copy in copies], known) == [1, 1, 1]


def test_scenes_that_only_look_alike_are_told_apart():
    tray = np.ones((64, 64, 1)) * np.linspace(0.2, 0.8, 31)
    tray[8:56, 8:56] *= 0.3
    trays = np.stack([tray] * 30)
    trays[:, 30:34, 30:34] = cube(0, (30, 1, 1, 31))  # A small sample on each.
    flats = np.ones((30, 4, 4, 1)) * cube(1, (30, 1, 1, 31))
    for scenes in (trays, flats):
        prints = [fingerprint(scene) for scene in scenes]
        assert find_duplicates(prints[:15], prints[15:]) == [None] * 15


def test_all_of_ntire2020_stays_on_a_large_card(monkeypatch):
    scene = 4 * 482 * 512 * 34
    monkeypatch.setattr("sissr_jax.data.pool.memory_bytes", lambda: None)
    assert (pool_size(0, scene), pool_size(5, scene)) == (32, 5)
    monkeypatch.setattr("sissr_jax.data.pool.memory_bytes", lambda: 60 * 10**9)
    assert pool_size(0, scene) >= 450


def test_each_image_of_a_batch_is_another_photo(camera):
    cubes = np.broadcast_to(cube(0, (16, 16, 31)), (16, 16, 16, 31))
    photos = jax.jit(lambda key: sj.simulate(key, cubes, camera, "photo"))(jax.random.key(0))
    errors = np.abs(photos - cubes @ camera.response).mean(axis=(1, 2, 3))
    assert 2 <= np.count_nonzero(errors < 1e-6) <= 12
