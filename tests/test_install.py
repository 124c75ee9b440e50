"""The package as pip installs it, run far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image


@pytest.mark.slow
def test_a_built_wheel_has_all_that_the_commands_need(request, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    root = request.config.rootpath
    patterns = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")

    def junk(folder, names):  # `runs` is also the name of a package.
        return patterns(folder, names) | ({"runs"} if folder == str(root) else set())

    shutil.copytree(str(root), source, ignore=junk)
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([sys.executable, "-m", *install, site, source], check=True)
    shutil.rmtree(source)
    assert [path.name for path in site.glob("*") if "." not in path.name] in (
        ["bin", "sissr_jax"],
        ["sissr_jax", "bin"],
    )

    def sissr(*argv):  # -S keeps the checkout's editable install out of reach.
        paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
        command = [sys.executable, "-S", "-m", "sissr_jax", *argv]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)

    Image.new("RGB", (4, 3), "orange").save(tmp_path / "a.jpg")
    sissr("reconstruct", "a.jpg", "-o", "a.npy")
    sissr("view", "a.npy", "-o", "a.html")
    sissr("sweep", "--config", "plus", "--workdir", "runs", "--list")
    assert np.load(tmp_path / "a.npy").shape == (3, 4, 31)
    assert (site / "sissr_jax/models/NOTICE").exists()
