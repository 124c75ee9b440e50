"""Classes and losses that a notebook cell or a script's main module defines."""

import functools
import sys
import types

import pytest

import sissr_jax as sj
from sissr_jax.code_in_memory import digest, find, name_of

IMPORTS = "import flax.linen as nn\nimport jax.numpy as jnp\nfrom flax import nnx\n"
CELL = """
WIDTH = 4

def activation(x, slope=0.1):
    if slope:
        x = x + 1
    x = jnp.maximum(x, slope * x)
    return jnp.sum(x[None], axis=0)

class Linen(nn.Module):
    bands: int
    depth: int = 1

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(activation(nn.Dense(WIDTH * self.depth)(rgb)))

class Nnx(nnx.Module):
    def __init__(self, bands, *, rngs):
        self.body, self.head = nnx.Linear(3, WIDTH, rngs=rngs), nnx.Linear(WIDTH, bands, rngs=rngs)

    def __call__(self, rgb):
        return self.head(activation(self.body(rgb)))

def distance(reference, estimate, power=1):
    return jnp.abs(reference - estimate) ** power
"""


@pytest.fixture
def kernel(monkeypatch):
    """Returns a function that restarts the main module and runs some cells in it."""

    def restart(*cells):
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        for cell in (IMPORTS, *cells):
            exec(cell, vars(main))
        return main

    return restart


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("WIDTH = 4", "WIDTH = 5", True),
        ("slope=0.1", "slope=0.2", True),
        ("jnp.maximum", "jnp.minimum", True),
        ("    x = jnp.max", "        x = jnp.max", True),
        ("axis=0", "keepdims=0", True),
        ("depth: int = 1", "depth: int = 2", True),
        ("** power", "** 2", False),
        ("WIDTH = 4", f"# A note.\n{IMPORTS}\nWIDTH = 4", False),
    ],
)
def test_a_digest_covers_what_the_class_uses(kernel, old, new, counts):
    before = digest(kernel(CELL).Linen)
    assert (digest(kernel(CELL.replace(old, new)).Linen) != before) == counts


def test_objects_without_a_name_of_their_own_are_told_apart(kernel):
    main = kernel(CELL)
    variants = [functools.partial(main.distance, power=power) for power in (1, 2)]
    variants += [lambda a, b: a - b, lambda a, b: b - a]
    assert [find(name) for name in list(map(name_of, variants))] == variants
    with pytest.raises(sj.InputError, match="built in"):
        sj.load_config("demo", {"backbone": sj.backbones.UNet})
    with pytest.raises(sj.InputError, match=r"write __main__\.py:distance"):
        sj.losses.get("mrae+distance")


@pytest.mark.parametrize("name", ["Linen", "Nnx"])
def test_a_run_needs_the_same_definition_or_its_file(kernel, tiny, refusal, tmp_path, name):
    def train(backbone, **settings):
        config = tiny(backbone=backbone, **settings)
        config.train.loss = sys.modules["__main__"].distance
        return sj.train(config, tmp_path / "run")

    model = train(getattr(kernel(CELL), name))
    assert not model.caveats and not (model.run / "run_code").exists()
    assert not train(getattr(kernel(CELL), name)).caveats

    edited = getattr(kernel(CELL.replace("0.1", "0.2")), name)
    with pytest.raises(sj.InputError, match=r"code of backbone .* has changed"):
        train(edited)
    assert sj.load_model(model.run, backbone=edited).caveats

    kernel("distance = None")
    assert "notebook or script" in refusal("evaluate", model.run)
    with pytest.raises(sj.InputError, match="move it to a file"):
        sj.train(tiny(backbone=model.config.backbone), model.run)

    (file := tmp_path / "moved.py").write_text(IMPORTS + CELL)
    moved = {"backbone": f"{file}:{name}", "train__loss": f"{file}:distance", "train__steps": 30}
    sj.train(tiny(**moved), model.run)
    assert not sj.load_model(model.run, stored_code=True).caveats


def test_a_sweep_over_objects_is_reported(kernel, ntire, tmp_path, monkeypatch):
    monkeypatch.setattr("sissr_jax.reports.page.pictures", lambda *_: [])
    main = kernel(CELL)
    grid = {"train.loss": [main.distance, "mrae+0.5*__main__.py:distance(power=2)"]}
    settings = {"backbone": main.Linen, "data.source": ntire}
    assert not any(
        x.error for x in sj.sweep("ntire2020:budget=tiny", tmp_path, settings, grid=grid)
    )
    rows = sj.report(tmp_path, measures="psnr", backbone=main.Linen).rows
    assert [(row.backbone, row.settings["loss"]) for row in rows] == [
        ("Linen", "distance"),
        ("Linen", "mrae+0.5*distance(power=2)"),
    ]
