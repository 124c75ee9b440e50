import numpy as np
import pytest
from sissr_jax.experiments import cave

from sissr_jax import InputError
from sissr_jax.config import TrainConfig
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.training.optimizers import make_schedule


@pytest.mark.parametrize(
    ("backbone", "row"),
    [
        ("unet", (10, 32, 1e-3, "mrae")),
        ("hscnn_r", (64, 50, 2e-4, "mrae")),
        ("awan", (16, 64, 1e-4, "mrae")),
        ("fmnet", (128, 64, 1e-4, "l1")),
    ],
)
def test_ntire2020_is_the_papers_table_1(backbone, row):
    config = load_config(f"ntire2020:backbone={backbone}")
    train = config.train
    assert (train.batch, train.patch, train.learning_rate, train.loss) == row
    assert not config.options
    with pytest.raises(AttributeError):
        config.train.stpes = 1


def test_both_ways_to_set_a_field_agree(request):
    by_path = f"{request.config.rootpath}/experiments/cave.py:backbone=awan,options.width=8,seed=3"
    settings = {"backbone": "awan", "options.width": "8", "seed": "3"}
    assert load_config(by_path) == load_config("cave", settings)
    assert load_config(by_path).options.to_dict() == {"width": 8, "blocks": 1, "reduction": 4}


def test_text_takes_the_type_of_its_field():
    config = load_config(
        "cave:options.widths=(4, 8),train.steps=1e3,train.flip=FALSE,camera.gain=2"
    )
    assert (config.options.widths, config.train.steps, config.train.flip) == ((4, 8), 1000, False)
    assert isinstance(config.camera.gain, float)


def test_a_custom_config(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sissr_jax.experiments import cave\n"
        "def get_config(rate=0.1):\n"
        "    config = cave.get_config()\n"
        "    config.train.learning_rate = rate\n"
        "    return config\n"
    )
    assert load_config(f"{tmp_path}/mine.py:rate=0.5").train.learning_rate == 0.5


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cavee", "Did you mean 'cave'"),
        ("nowhere/cave.py", "no config file"),
        ("cave:bakbone=unet", "Did you mean 'backbone'"),
        ("cave:train.stpes=1", "Did you mean 'train.steps'"),
        ("cave:budget=huge", "tiny, cpu, paper"),
        ("cave:unet", "key=value"),
        ("cave:train.steps=many", "train.steps takes a value like 2500"),
        ("cave:train.steps=2.5", "train.steps takes a value like"),
        ("cave:train.batch=0", "train.batch must be more than 0"),
        ("cave:seed=-1", "seed must be from 0"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        load_config(spec)


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("constant", [1, 1, 1]),
        ("cosine", [1, 0.5, 0]),
        ("polynomial", [1, 0.5**1.5, 0]),
        ("halving", [1, 1 / 4, 1 / 16]),
    ],
)
def test_schedules_follow_the_warm_up(name, rates):
    schedule = make_schedule(TrainConfig(1010, learning_rate=1.0, schedule=name, warmup=10))
    found = [schedule(step) for step in (0, 9, 10, 510, 1009)]
    np.testing.assert_allclose(found, [0.1, 1, *rates], atol=1e-4)


@pytest.mark.parametrize(
    ("spec", "field", "value"),
    [
        ("cave", "budget", "paper"),
        ("ntire2020", "budget", "tiny"),
        ("photo", "budget", "tiny"),
        ("ntire2020", "backbone", "awan"),
        ("folder", "scenario", "measured"),
        ("mst_plus_plus", "method", "sissr"),
    ],
)
def test_a_choice_that_comes_after_its_recipe_is_refused(spec, field, value):
    config = load_config(spec)
    config[field] = value
    with pytest.raises(InputError, match=f'load_config."{spec}:{field}={value}"'):
        parse_config(config)


def test_a_late_choice_that_selects_the_same_recipe_is_taken():
    config = cave.get_config(budget="paper")
    config.update(backbone="my.py:Net", method="ssr", scenario="real")
    same = load_config("cave:budget=paper,backbone=my.py:Net,method=ssr,scenario=real")
    assert parse_config(config) == parse_config(same)
    assert not parse_config(config).own_fields


def test_a_config_file_that_does_not_pass_the_budget_on_refuses_it(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sissr_jax.experiments import cave\ndef get_config():\n    return cave.get_config()\n"
    )
    with pytest.raises(InputError, match=r"pass it on to cave\.get_config"):
        load_config(f"{tmp_path}/mine.py:budget=paper")
