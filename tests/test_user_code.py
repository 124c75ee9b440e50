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


def test_an_edited_neighbour_counts_and_runs_anew(name, tmp_path):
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
