import pickletools
import sys
from pathlib import Path

import numpy as np
import pytest

from sissr_jax import InputError
from sissr_jax.files.torch_files import read_state_dict

PYTHON_2 = Path(__file__).parents[1] / "cases/tables/python2.pth"


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the optional torch extra")


def test_a_checkpoint_of_python_2_opens_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with PYTHON_2.open("rb") as file:
        assert "INT" in [code.name for _ in range(4) for code, *_ in pickletools.genops(file)]
    weights = {name: array.tolist() for name, array in read_state_dict(PYTHON_2).items()}
    assert weights == {"conv.weight": [[2, 4, 6], [3, 5, 7]], "conv.bias": [9, 10]}


def test_a_cut_checkpoint_is_refused(tmp_path):
    for size in range(0, PYTHON_2.stat().st_size, 7):
        (tmp_path / "cut.pth").write_bytes(PYTHON_2.read_bytes()[:size])
        with pytest.raises(InputError, match=r"cut\.pth"):
            read_state_dict(tmp_path / "cut.pth")


def test_a_tensor_cannot_reach_outside_its_storage(tmp_path):
    (tmp_path / "far.pth").write_bytes(PYTHON_2.read_bytes().replace(b"K\x02K\x03", b"K\x02K\x09"))
    with pytest.raises(InputError, match="outside its storage"):
        read_state_dict(tmp_path / "far.pth")


@pytest.mark.parametrize("zipped", [True, False])
def test_views_and_types_are_read_as_torch_has_them(torch, tmp_path, zipped):
    base = torch.linspace(-9, 9, 24).reshape(2, 3, 4)
    state = {"turned": base.permute(2, 0, 1), "part": base[1, 1:, ::2], "scalar": base[1, 2, 3]}
    state |= {"spread": base[0, 0].expand(2, 4), "empty": torch.zeros(0, 3)}
    state |= {"parameter": torch.nn.Parameter(base + 1)}
    for dtype in (torch.half, torch.bfloat16, torch.double, torch.int64, torch.bool):
        state[str(dtype)] = base.to(dtype)[1].T
    optimizer = torch.optim.Adam([state["parameter"]])
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])
    state["parameter"].sum().backward()
    optimizer.step()
    others = {"optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
    content = others | {"model": state, "loss": np.float64(0.1), "history": np.ones(3)}
    torch.save(content, tmp_path / "net.pth", _use_new_zipfile_serialization=zipped)

    found = read_state_dict(tmp_path / "net.pth")
    assert list(found) == list(state)
    for name, tensor in state.items():
        np.testing.assert_array_equal(found[name], tensor.detach().float().numpy(), strict=True)


@pytest.mark.parametrize("zipped", [True, False])
def test_nothing_that_a_checkpoint_names_is_called(torch, tmp_path, zipped):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    content = {"state_dict": {"a": torch.ones(1)}, "extra": Toucher()}
    torch.save(content, tmp_path / "net.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="more than weights"):
        read_state_dict(tmp_path / "net.pth")
    assert not (tmp_path / "touched").exists()
