import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sissr_jax import InputError
from sissr_jax.files.atomic import refuse_outputs, replacing, write_text


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_an_output(tmp_path, link):
    (source := tmp_path / "a").write_text("mine")
    link(tmp_path / "b", source)
    for output in (source, tmp_path / "b", tmp_path):
        with pytest.raises(InputError, match="the input"):
            refuse_outputs([output], [None, source], force=True)


@pytest.mark.parametrize("part", ["run.json", "checkpoints/1/x", "results/ssr.npz"])
def test_the_parts_of_a_run_are_inputs_but_a_file_beside_them_is_not(tmp_path, part):
    for name in ("run.json", part, "model.npz"):
        write_text(tmp_path / name, "")
    with pytest.raises(InputError, match="part of the input"):
        refuse_outputs([tmp_path / part], [tmp_path], force=True)
    refuse_outputs([tmp_path / "model.npz"], [tmp_path], force=True)


def test_a_band_is_an_input_and_a_dangling_link_exists(tmp_path):
    (tmp_path / "b_01.png").touch()
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(InputError, match="part of the input"):
        refuse_outputs([tmp_path / "b_01.png"], [tmp_path], force=True)
    with pytest.raises(InputError, match="--force"):
        refuse_outputs([tmp_path / "link"], [], force=False)


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), RuntimeError(f"x:\n{os.strerror(errno.ENOSPC)}")]
)
def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, error):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match=r"/a\.txt: No space") as caught, replacing(path) as partial:
        partial.write_text("new")
        raise error
    assert caught.value.errno == errno.ENOSPC
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


WRITER = """
import pathlib, sys
from sissr_jax.cli import unwinding_on_signals
from sissr_jax.files.atomic import replacing
with unwinding_on_signals(), replacing(pathlib.Path(sys.argv[1])) as partial:
    partial.touch()
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_partial_files_go_with_their_writer_and_no_sooner(tmp_path, stop):
    command = [sys.executable, "-c", WRITER, tmp_path / "a.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_text(tmp_path / "a.txt", "")
        assert len(list(tmp_path.iterdir())) == 2
        getattr(writer, stop)()
        assert writer.wait() == {"terminate": 143, "kill": -9}[stop]
    assert len(list(tmp_path.iterdir())) == {"terminate": 1, "kill": 2}[stop]
    (tmp_path / f".a.{writer.pid}.partial.txt").touch()  # As 0.2.0 named them.
    write_text(tmp_path / "a.txt", "")
    assert os.listdir(tmp_path) == ["a.txt"]  # noqa: PTH208
