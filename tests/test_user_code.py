import importlib
import sys

import pytest

from sissr_jax import InputError, losses
from sissr_jax.registry import lookup
from sissr_jax.user_code import code_digest

SOURCE = '''
import sissr_test_helper as helper
POWER = 2
UNUSED = 1

def square(x):
    """Squares."""
    return x**POWER

def loss(a, b):
    return square(a - b) * helper.WEIGHT

if __name__ == "__main__":
    print(1)
'''


@pytest.fixture
def name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "sissr_test_helper.py").write_text("WEIGHT = 1")
    (tmp_path / "mine.py").write_text(SOURCE)
    return f"{tmp_path}/mine.py:loss"


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("POWER = 2", "POWER = 3", True),
        ("x**POWER", "abs(x)", True),
        ("UNUSED = 1", "helper.WEIGHT = 2", True),
        ("UNUSED = 1", "UNUSED = 2  # A note.", False),
        ("Squares.", "Powers.", False),
        ("print(1)", "print(2)", False),
    ],
)
def test_a_digest_covers_what_the_function_uses(name, tmp_path, old, new, counts):
    before = code_digest(name)
    (tmp_path / "mine.py").write_text(SOURCE.replace(old, new))
    assert (code_digest(name) != before) == counts


def test_an_edited_neighbour_counts_and_runs_again(name, tmp_path):
    before = code_digest(name)
    assert code_digest(lookup("loss", name, {})) == before
    assert lookup("loss", name, {})(3, 1) == 4
    (tmp_path / "sissr_test_helper.py").write_text("WEIGHT = 5")
    assert code_digest(name) != before
    assert lookup("loss", name, {})(3, 1) == 20


def test_a_plus_in_a_path_is_no_sum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mst++").mkdir()
    (tmp_path / "mst++/my.py").write_text("def f(a, b, c=0):\n    return a - b + c")
    assert losses.get("mst++/my.py:f")(3.0, 1.0) == 2
    assert losses.get("mst++/my.py:f(c=1e+1) + 2*mst++/my.py:f")(3.0, 1.0) == 16
    assert [call for _, call in losses.split_terms("sam+mst++/my.py:f")] == ["sam", "mst++/my.py:f"]
    with pytest.raises(InputError, match="Did you mean 'mrae'"):
        losses.get("mare+mst++/my.py:f")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_two_folders_each_get_their_own_neighbour(tmp_path):
    for number in (1, 2):
        files = {"net.py": "from sissr_test_layers import f", "sissr_test_layers.py": f"f={number}"}
        write(tmp_path / str(number), files)
    assert [lookup("loss", f"{tmp_path}/{number}/net.py:f", {}) for number in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    "statement",
    [
        "from sissr_test_layers import f",
        "import sissr_test_layers; f = sissr_test_layers.f",
        "import sissr_test_parts.deep; f = sissr_test_parts.deep.f",
        "from sissr_test_parts import deep; f = deep.f",
        "from sissr_test_circle import f",
    ],
)
def test_each_version_keeps_its_neighbours_for_an_import_inside_a_function(tmp_path, statement):
    versions = []
    for number in (1, 2):
        files = dict.fromkeys(["sissr_test_layers.py", "sissr_test_parts/deep.py"], f"f={number}")
        files["sissr_test_circle.py"] = "from sissr_test_net import own as f"
        files["sissr_test_net.py"] = f"own = {number}\ndef late():\n    {statement}\n    return f"
        write(tmp_path, files)
        versions.append(lookup("loss", f"{tmp_path}/sissr_test_net.py:late", {}))
    assert [late() for late in versions] == [1, 2]


def test_the_users_own_modules_are_not_replaced(tmp_path, monkeypatch):
    for folder in ("run_code", "live"):
        files = {"net.py": "from sissr_test_own import f", "sissr_test_own.py": f"f={folder!r}"}
        write(tmp_path / folder, files)
    monkeypatch.setattr("sys.path", list(sys.path))
    assert lookup("loss", f"{tmp_path}/run_code/net.py:f", {}) == "run_code"
    sys.path.append(str(tmp_path / "live"))
    own = importlib.import_module("sissr_test_own")
    assert own.f == lookup("loss", f"{tmp_path}/live/net.py:f", {}) == "live"
    assert sys.modules.pop("sissr_test_own") is own


def test_a_package_may_import_the_file_itself(tmp_path):
    files = {"net.py": "from sissr_test_round.layers import f", "__init__.py": "from .net import f"}
    write(tmp_path / "sissr_test_round", files | {"layers.py": "f = 1"})
    assert lookup("loss", f"{tmp_path}/sissr_test_round/net.py:f", {}) == 1
    assert "sissr_test_round" not in sys.modules


@pytest.mark.parametrize("module", ["..layers", "sissr_test_lab.layers"])
def test_a_file_in_a_package_imports_from_it_and_follows_its_edits(tmp_path, module):
    package = tmp_path / "sissr_test_lab"
    files = {"nets/net.py": f"from {module} import f", "layers.py": "from .deep import f"}
    write(package, files | {"deep.py": "f = 1", "__init__.py": "", "nets/__init__.py": ""})
    name = f"{package}/nets/net.py:f"
    before = code_digest(name)
    assert lookup("loss", name, {}) == 1
    write(package, {"deep.py": "f = 22"})
    assert code_digest(name) != before and lookup("loss", name, {}) == 22


def test_a_digest_is_the_same_in_every_python(tmp_path):
    write(tmp_path, {"my.py": "def f(x: dict):\n    return f\"{x['a']:>{x['b']}}\", b'', None"})
    assert code_digest(f"{tmp_path}/my.py:f") == "ccd843303bd79f6b"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import sissr_jax\nsissr_jax.losses.get(f'{__file__}:f')", "__main__"),
        ("import sissr_jax\nsissr_jax.train('demo', f'{__file__}.run')", "__main__"),
        ("def f(a, b):\n    return a - b, a + b", "returns a tuple"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, source, message):
    write(tmp_path, {"my.py": source})
    with pytest.raises(InputError, match=message):
        losses.get(f"{tmp_path}/my.py:f")(3.0, 1.0)
