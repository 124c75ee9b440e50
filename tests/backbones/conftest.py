import jax
import pytest


@pytest.fixture
def full_precision():
    """Keeps an accelerator from rounding the factors of a product."""
    with jax.default_matmul_precision("highest"):
        yield
