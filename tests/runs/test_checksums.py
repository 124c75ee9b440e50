import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from sissr_jax import InputError
from sissr_jax.models.loading import PRETRAINED
from sissr_jax.runs.model_files import read_model, write_model
from sissr_jax.runs.run import Checkpoint, Run, locked

WEIGHTS = {"params": {"w": np.random.default_rng(0).random(3000, np.float32), "s": np.float32(0.3)}}
CHECKPOINT = Checkpoint(3, WEIGHTS, [np.array(3, np.int32)], WEIGHTS, 3)


def saved(folder):
    run = Run(folder, {}, None, "")
    with locked(folder), run.saver() as save:
        save(CHECKPOINT)
    return run


def assert_whole(run):
    jax.tree.map(np.testing.assert_array_equal, run.restore(), CHECKPOINT)


@pytest.mark.parametrize("name", ["w[1]*?", "w\\b", "~ é日%20#{x}"])
def test_a_run_may_have_any_name(tmp_path, name):
    assert_whole(saved(tmp_path / name))
    assert_whole(Run((tmp_path / name).rename(tmp_path / "plain"), {}, None, ""))


def test_a_checkpoint_whose_index_was_never_merged_opens(tmp_path):
    run = saved(tmp_path)
    (tmp_path / "checkpoints/3/default/manifest.ocdbt").unlink()
    shutil.rmtree(tmp_path / "checkpoints/3/default/d")
    assert_whole(run)


def test_a_flipped_bit_gives_the_same_weights_or_a_message(tmp_path):
    run, random, messages = saved(tmp_path), np.random.default_rng(0), []
    for path in sorted(p for p in tmp_path.rglob("*") if p.is_file() and p.stat().st_size):
        whole = path.read_bytes()
        for place in random.integers(len(whole), size=3):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            try:
                assert_whole(run)
            except InputError as error:
                messages.append(str(error))
        path.write_bytes(whole)
    assert messages and all("checkpoints/3 is damaged" in message for message in messages)


def test_orbax_alone_reads_the_fields_of_a_checkpoint(tmp_path):
    saved(tmp_path)
    tree = ocp.StandardCheckpointer().restore(tmp_path / "checkpoints/3/default")
    assert set(tree) == set(Checkpoint._fields)


def test_a_users_lock_file_is_not_emptied(tmp_path):
    (tmp_path / ".lock").write_text("mine")
    with pytest.raises(InputError, match="another program"):
        saved(tmp_path)
    assert (tmp_path / ".lock").read_text() == "mine"


def test_a_model_file_with_other_content_is_refused(tmp_path):
    model, path = read_model(PRETRAINED["photo"]), tmp_path / "m.npz"
    write_model(path, model)
    jax.tree.map(np.testing.assert_array_equal, read_model(path).variables, model.variables)
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {"response": 2 * arrays["response"]})
    with pytest.raises(InputError, match=r"m\.npz is damaged.*checksum"):
        read_model(path)
