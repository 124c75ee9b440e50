"""Settings and fixtures for all tests. Only the pure core's libraries are imported here."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_data_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("prepared")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data and golden values, which is read in place."""
    if not os.environ.get("SISSR_TEST_DATA"):
        pytest.skip("SISSR_TEST_DATA does not name the folder of third-party test data")
    return Path(os.environ["SISSR_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def camera():
    """Three Gaussian curves on 31 bands, each summing to 1."""
    from sissr_jax import Camera

    wavelengths = np.arange(400.0, 701.0, 10.0)
    curves = np.exp(-(((wavelengths[:, None] - np.array([600, 540, 450])) / 50) ** 2))
    return Camera(wavelengths, (curves / curves.sum(axis=0)).astype(np.float32))


@pytest.fixture
def sissr(capsys):
    """Runs the command in this process and returns (status, stdout, stderr)."""
    from sissr_jax.cli import main

    def run(*argv):
        capsys.readouterr()
        return main([str(argument) for argument in argv]), *capsys.readouterr()

    return run
