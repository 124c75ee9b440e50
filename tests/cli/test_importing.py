"""`sissr import`, on state dicts that need no torch."""

import jax
import numpy as np
import pytest

from sissr_jax.backbones import from_torch
from sissr_jax.runs.run import Run


@pytest.mark.parametrize(
    "rename",
    [
        "_orig_mod.{}".format,
        "module._orig_mod.{}".format,
        "_orig_mod.module.{}".format,
        lambda key: key.replace("conv_seq.", "conv_seq._orig_mod."),
    ],
)
def test_the_names_of_a_compiled_module_are_read(vector, rename):
    state = vector("hscnn_r")[0]
    found = from_torch("hscnn_r", {rename(key): value for key, value in state.items()})[1]
    jax.tree.map(np.testing.assert_array_equal, found, from_torch("hscnn_r", state)[1])


@pytest.mark.parametrize(
    ("weights", "options", "stretches"),
    [("awan_96", [], True), ("awan_96", ["--no-min-max"], False), ("awan", [], False)],
)
def test_the_toolboxs_awan_is_known_by_its_width(
    sissr, vector, tmp_path, monkeypatch, weights, options, stretches
):
    later_blocks = tuple(f"backbone.{i}." for i in range(1, 8))
    state = {k: v for k, v in vector(weights)[0].items() if not k.startswith(later_blocks)}
    monkeypatch.setattr("sissr_jax.files.torch_files.read_state_dict", lambda _: state)
    assert sissr("import", "awan", "awan.pth", "--workdir", tmp_path, *options)[0] == 0
    config = Run.open(tmp_path).config
    assert (config.backbone, config.convention["min_max"]) == ("awan", stretches)
