"""Export to ONNX. onnxruntime runs each file on other images than the command's own check uses."""

import json
import logging
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.backbones import BACKBONES
from sissr_jax.config import Config
from sissr_jax.methods import assemble
from sissr_jax.models import onnx_files, tiling
from sissr_jax.models.plain_program import plain_program
from sissr_jax.runs.model_files import ModelFile, write_model

CODE = """
import flax.linen as nn
import jax
import numpy as np
from flax import nnx

class WithLinen(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb, camera, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(4, (3, 3))(rgb))
        x = nn.Dropout(0.5, deterministic=not train)(nn.gelu(x))
        return nn.Dense(self.bands)(x) + rgb @ jax.numpy.linalg.pinv(camera.response)

class WithNnx(nnx.Module):
    def __init__(self, bands, rngs):
        self.first, self.norm = nnx.Conv(3, 4, (3, 3), rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.drop, self.last = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(4, bands, rngs=rngs)

    def __call__(self, rgb):
        return self.last(self.drop(nnx.gelu(self.norm(self.first(rgb)))))

class WithCallback(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(jax.pure_callback(np.sin, rgb, rgb))
"""


@pytest.fixture(scope="module", autouse=True)
def _without_telemetry():
    onnx_files.require_extra()


@pytest.fixture
def model_file(tmp_path, camera):
    """Returns a function that writes a small model, none of whose weights is zero."""

    def write(backbone="hscnn_r", method="ssr", camera=camera, **facts):
        options = BACKBONES[backbone].recipe.tiny if backbone in BACKBONES else {}
        config = Config(method=method, backbone=backbone, options=options)
        network = assemble(config, len(camera.wavelengths), channels=camera.channels)
        image, random = np.ones((1, 8, 8, camera.channels), "f4"), np.random.default_rng(0)

        def weights(like):
            if like.ndim == 1:  # This may be a variance.
                return random.uniform(0.1, 0.5, like.shape).astype("f4")
            return random.normal(0, np.prod(like.shape[:-1]) ** -0.5, like.shape).astype("f4")

        shapes = jax.eval_shape(network.init, jax.random.key(0), image, camera)
        stored = ModelFile(config, jax.tree.map(weights, shapes), camera, 1, "linear", "unknown")
        write_model(tmp_path / "model.npz", stored._replace(**facts))
        return tmp_path / "model.npz"

    return write


@pytest.fixture
def export(sissr, tmp_path):
    """Returns a function that exports through the command, and opens the file."""

    def run(source, *options, name="model.onnx"):
        status, out, err = sissr("export", source, "-o", tmp_path / name, "--size=9x14", *options)
        assert (status, err) == (0, "") and name in out
        return Exported(tmp_path / name)

    return run


class Exported:
    def __init__(self, path):
        import onnxruntime

        self.session = onnxruntime.InferenceSession(path)
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, rgb):
        return self.session.run(["spectra"], {"rgb": np.float32(rgb)[None]})[0][0]


def scene(channels=3):
    image = np.random.default_rng(1).uniform(0.05, 1, (9, 14, channels)).astype("f4")
    image[4:, 9:] = 0
    image[:2] *= 1e-3
    return image


def assert_close(found, expected):
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def assert_invariant(exported, rgb):
    for gain in 10.0 ** np.arange(-20, 21, 5):
        assert_close(exported(gain * rgb) / gain, exported(rgb))
    assert not exported(0 * rgb).any()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ssr", "sissr", "sissr_plus"])
@pytest.mark.parametrize("backbone", ["unet", "hscnn_r", "mst_plus_plus"])
def test_a_file_matches_its_model(export, model_file, backbone, method):
    exported = export(source := model_file(backbone, method))
    assert_close(exported(scene()), sj.load_model(source).reconstruct(scene()))
    if method != "ssr":
        assert_invariant(exported, scene())


def test_a_run_is_exported_with_what_a_reader_needs(export, trained, tmp_path):
    (tmp_path / "terms.txt").write_text("For research only.")
    (tmp_path / "OLD.ONNX").write_text("old")
    options = ["--method", "sissr", "--notice", tmp_path / "terms.txt", "--force"]
    exported = export(trained, *options, name="OLD.ONNX")
    model = sj.load_model(trained, method="sissr")
    assert_close(exported(scene()), model.reconstruct(scene()))
    assert_invariant(exported, scene())

    ends = [*exported.session.get_inputs(), *exported.session.get_outputs()]
    assert [end.shape for end in ends] == [[1, 9, 14, 3], [1, 9, 14, 31]]
    for name, expected in model.camera._asdict().items():
        np.testing.assert_array_equal(json.loads(exported.metadata[name]), expected)
    assert "linear" in exported.metadata["input"]
    assert exported.metadata["notice"] == "For research only."
    assert sorted(path.name for path in tmp_path.iterdir()) == ["OLD.ONNX", "terms.txt"]


@pytest.mark.slow
def test_the_pretrained_model_is_exported_in_silence_and_jax_is_unharmed(tmp_path):
    script = """if True:
        import flax.linen as nn, jax, jax.numpy as jnp
        from flax import nnx
        from sissr_jax.cli import main

        def gradients():
            def loss(x):
                x = nn.Conv(2, (3,)).init_with_output(jax.random.key(0), x)[0]
                return jnp.sort(nnx.gelu(nnx.Linear(2, 2, rngs=nnx.Rngs(0))(x)))[0].sum()

            return jax.jit(jax.vmap(jax.grad(loss)))(jnp.ones((2, 4, 3)))

        before = gradients()
        assert main("export photo -o photo.onnx --size 120x130 --light A".split()) == 0
        assert (gradients() == before).all()
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "photo.onnx").stat().st_size < 1e6  # It holds no array of the image's size.

    exported = Exported(tmp_path / "photo.onnx")
    camera = sj.load_camera("srgb:A", np.arange(400.0, 701, 10))
    rgb = np.random.default_rng(1).random((120, 130, 3), "f4") ** 2
    assert_close(exported(rgb), sj.load_model().reconstruct(rgb, camera))
    assert_invariant(exported, rgb)


@pytest.mark.slow
def test_a_model_for_several_cameras_is_exported_for_one(
    export, refusal, model_file, write_cameras, tmp_path
):
    table = write_cameras(tmp_path / "all.csv", 2, {"R": 600, "G": 535, "B": 460, "NIR": 680})
    own, other = (
        sj.load_camera(f"{table}:camera 0{i}", np.arange(400.0, 701, 10), channels="all")
        for i in (0, 1)
    )
    source = model_file("hscnn_r", "sissr_any", own, several_cameras=True)
    assert "--camera" in refusal("export", source, "-o", tmp_path / "m.onnx", "--size=9x14")

    exported = export(source, "--camera", f"{table}:camera 01")
    assert_close(exported(scene(4)), sj.load_model(source).reconstruct(scene(4), other))
    np.testing.assert_array_equal(json.loads(exported.metadata["response"]), other.response)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["WithLinen", "WithNnx"])
def test_a_custom_backbone_is_exported_once_it_is_named(
    export, refusal, model_file, tmp_path, name
):
    (tmp_path / "mine.py").write_text(CODE)
    source = model_file(backbone := f"{tmp_path / 'mine.py'}:{name}", "sissr")
    assert "--backbone" in refusal("export", source, "-o", tmp_path / "m.onnx", "--size=9x14")

    exported = export(source, "--backbone", backbone)
    assert_close(exported(scene()), sj.load_model(source, backbone=backbone).reconstruct(scene()))
    assert tmp_path.name.encode() not in (tmp_path / "model.onnx").read_bytes()


def test_what_cannot_be_converted_is_refused(refusal, model_file, tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    source = model_file(backbone := f"{tmp_path / 'mine.py'}:WithCallback")
    options = ["-o", tmp_path / "m.onnx", "--size=4x4", "--backbone", backbone]
    assert "pure_callback" in refusal("export", source, *options)
    assert not list(tmp_path.glob("*.onnx")) and not logging.root.manager.disable


@pytest.mark.parametrize(
    ("fault", "image"),
    [
        (lambda rgb: 1.01 * rgb, "bright"),
        (lambda rgb: rgb * (rgb.max() / (rgb.max() + 1e-6)), "dark"),
        (lambda rgb: rgb * (rgb.max() / rgb.max()), "black"),
    ],
)
def test_a_file_that_differs_is_not_kept(refusal, model_file, monkeypatch, tmp_path, fault, image):
    def faulty(function, *inputs):
        return plain_program(lambda rgb: function(fault(rgb)), *inputs)

    monkeypatch.setattr(onnx_files, "plain_program", faulty)
    (output := tmp_path / "m.onnx").write_text("old")
    line = refusal("export", model_file(method="sissr"), "-o", output, "--size=9x14", "--force")
    assert f"On a {image} image" in line and output.read_text() == "old"


def test_a_global_network_is_exported_whole_and_in_float32(model_file, monkeypatch, tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    source = model_file(backbone := f"{tmp_path / 'mine.py'}:WithLinen")
    expected = sj.load_model(source, backbone=backbone).reconstruct(scene())
    warnings = []
    monkeypatch.setattr(tiling, "whole_pixels", lambda: 100)
    monkeypatch.setattr(onnx_files.logger, "warning", warnings.append)

    model = sj.load_model(source, backbone=backbone, precision="bfloat16")
    assert sj.export_onnx(model, tmp_path / "m.onnx", (9, 14)) < 1e-5
    np.testing.assert_allclose(Exported(tmp_path / "m.onnx")(scene()), expected, atol=1e-5)
    assert "tiles" in warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o m.onnx", "--size"),
        *((f"-o m.onnx --size={size}", "HEIGHTxWIDTH") for size in ("9", "0x4", "4x4x3", "-4x4")),
        ("-o m.npz --size=4x4", "--size is only for ONNX"),
        ("-o m.npz --no-consistent", "--no-consistent is only for ONNX"),
        ("-o m.onnx --size=4x4 --camera=srgb", "one camera"),
        ("-o old.onnx --size=4x4", "--force"),
        ("-o old.onnx --size=4x4 --notice=old.onnx --force", "is the input"),
    ],
)
def test_a_mistake_is_refused(refusal, model_file, monkeypatch, tmp_path, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.onnx").write_text("old")
    assert cause in refusal("export", model_file(), *options.split())
    assert (tmp_path / "old.onnx").read_text() == "old" and not list(tmp_path.glob("m.*"))


def test_too_many_weights_and_a_missing_extra_are_refused(refusal, monkeypatch, tmp_path):
    command = ["export", "photo", "-o", tmp_path / "m.onnx", "--size=4x4"]
    monkeypatch.setattr(onnx_files, "_MOST_BYTES", 1000)
    assert "2 GB" in refusal(*command)
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    assert "pip install '.[onnx]'" in refusal(*command)


@given(st.integers(0, 2), st.integers(0, 2), st.sampled_from(["edge", "reflect", "constant"]))
def test_a_plain_program_takes_default_branches_and_folds_constants(before, after, mode):
    def step(x, _):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.negative), None

    def function(x):
        padded = jnp.pad(jax.lax.scan(step, x, length=3)[0], (before, after), mode)
        return padded * jnp.linalg.pinv(jnp.eye(2) / 2)[0, 0]

    x = np.arange(4, dtype="f4")
    program = plain_program(function, jax.ShapeDtypeStruct(x.shape, x.dtype))
    np.testing.assert_allclose(program(x)[0], -2 * np.pad(x, (before, after), mode), rtol=1e-6)
    text = str(jax.make_jaxpr(program)(x))
    assert not any(word in text for word in ("platform", "jit", "svd", "f32[0]"))
