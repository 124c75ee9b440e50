import importlib

import numpy as np
import pytest

from sissr_jax.studies.grid import plan


@pytest.fixture
def script(request, monkeypatch):
    """Returns a function that imports a module of `benchmarks/`."""
    monkeypatch.syspath_prepend(request.config.rootpath / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize("name", ["unet", "hscnn_r", "awan", "fmnet", "mst_plus_plus"])
def test_a_pytorch_twin_matches_the_authors_network(vector, script, name):
    torch = pytest.importorskip("torch")
    state, image, expected, _ = vector(name)
    weights = {key: torch.from_numpy(value) for key, value in state.items()}
    twin = script("torch_twins").TWINS[name]
    output = twin(weights, torch.from_numpy(image).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_the_ablation_and_the_comparison_plan_their_runs(request):
    assert len(plan(str(request.config.rootpath / "benchmarks/ablation.py"), {})) == 9
    assert len(plan("plus", {}, [0, 1, 2])) == 36


def report(script, *gauges):
    """The report on cases in which our best round is twice as quick as the rival's."""
    networks, racing = script("networks"), script("racing")
    case = networks.Case("unet", "train", (10, 32, 32))
    results = [racing.Result([9, 4, 8], "Rival", 0, 0), racing.Result([2, 2.5, 3], "Ours", 0, 0)]
    heats = [networks.Heat(case, results, gauge) for gauge in gauges]
    return "\n".join(networks.table(heats, rivals=1, operations=1e11))


def test_the_best_rounds_are_compared(script):
    text = report(script, [1, 1.05, 1.02], [1, 2, 1])
    assert "| Ours | 5 patches/s | 50% | 2.00 |" in text
    assert "Ours over Rival: geometric mean 2.00, least 2.00" in text


@pytest.mark.parametrize("gauge", [[1, 1.3, 1.3], [1.3, 1.3, 1.3]])
def test_no_ratio_is_given_when_the_matrix_rate_moved(script, gauge):
    text = report(script, [1, 1, 1], gauge)
    assert text.count("2.00") == text.count("disturbed") == 1
    assert "geometric mean" not in text
    assert "the matrix rate moved" in text
