import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.models.loading import open_model
from sissr_jax.runs.model_files import read_model, write_model

CODE = """
import flax.linen as nn

class Net(nn.Module):
    bands: int
    table: str = ""

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(rgb)

def bare(apply, camera):
    return apply
"""


@pytest.mark.parametrize("name", ["m.onnx.zip", "m.pth", "m", "m.npz.zip"])
def test_another_suffix_is_refused(refusal, trained, tmp_path, name):
    assert ".npz" in refusal("export", trained, "-o", tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_model_file_names_no_folder_and_opens_with_the_same_code(sissr, tiny, tmp_path):
    (code := tmp_path / "mine.py").write_text(CODE)
    names = {"backbone": f"{code}:Net", "method": f"{code}:bare"}
    config = tiny(**names, options__table=str(tmp_path / "t.csv"), train__steps=1)
    model = sj.train(config, tmp_path / "run")
    status, _, err = sissr("export", model.run, "-o", tmp_path / "m.npz")
    assert status == 0 and "t.csv" in err
    assert tmp_path.name not in str(np.load(tmp_path / "m.npz")["sissr_model"])

    exported, rgb = sj.load_model(tmp_path / "m.npz", **names), np.full((2, 2, 3), 0.5)
    np.testing.assert_array_equal(exported.reconstruct(rgb), model.reconstruct(rgb))
    assert not exported.caveats


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("/home/a b/w.npy", "w.npy"),
        ("/home/a,b/net.py:Net", "net.py:Net"),
        ("~/nets/w.npy", "w.npy"),
        ("/data/tables/", "tables/"),
        (r"C:\Users\a\w.npy", "w.npy"),
        ("/a/x.npy,/a/y.npy", "x.npy,y.npy"),
        ("file:///a/x.npy", "x.npy"),
        ({"files": ["/a/x.npy", 3]}, {"files": ["x.npy", 3]}),
        *((text, text) for text in ("tables/a/x.npy", "1 / 2 / 3", "/", "https://example.org/a/b")),
    ],
)
def test_an_option_keeps_all_but_its_absolute_folders(tmp_path, value, kept):
    model = open_model("photo")
    write_model(
        tmp_path / "m.npz", model._replace(config=model.config.changed({"options.a": value}))
    )
    assert read_model(tmp_path / "m.npz").config.options == {"a": kept}
