import importlib

import numpy as np
import pytest

from sissr_jax.studies.grid import plan


@pytest.mark.parametrize("name", ["unet", "hscnn_r", "awan", "fmnet", "mst_plus_plus"])
def test_a_pytorch_twin_matches_the_authors_network(vector, request, monkeypatch, name):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(request.config.rootpath / "benchmarks")
    state, image, expected, _ = vector(name)
    weights = {key: torch.from_numpy(value) for key, value in state.items()}
    twin = importlib.import_module("torch_twins").TWINS[name]
    output = twin(weights, torch.from_numpy(image).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_the_ablation_and_the_comparison_plan_their_runs(request):
    assert len(plan(str(request.config.rootpath / "benchmarks/ablation.py"), {})) == 9
    assert len(plan("plus", {}, [0, 1, 2])) == 36
