import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from sissr_jax import backbones, methods
from sissr_jax.backbones import convolution, in_precision
from sissr_jax.backbones.convolution import correlate, direct, fourier, in_strips, winograd
from sissr_jax.backbones.depthwise import depthwise

pytestmark = pytest.mark.usefixtures("_full_precision")


@pytest.fixture
def _full_precision(monkeypatch):
    monkeypatch.setattr(convolution, "_LEAST_WORK", 0)
    with jax.default_matmul_precision("highest"):
        yield


def normal(*shapes):
    random = np.random.default_rng(0)
    return [jnp.asarray(random.standard_normal(shape), jnp.float32) for shape in shapes]


def assert_close(found, expected, tolerance=2e-5):
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * np.abs(y).max())


def with_derivatives(function, *inputs):
    def run(*inputs):
        gradient = jax.grad(lambda *x: jnp.sum(jnp.sin(function(*x) / 50)), (0, 1))(*inputs)
        return jax.jvp(function, inputs, jax.tree.map(jnp.cos, inputs)), gradient

    return jax.jit(run)(*inputs)


@settings(max_examples=8)
@given(st.integers(2, 11), st.integers(1, 19), st.integers(1, 19))
def test_any_size_matches_scipy(size, height, width):
    x, kernel = normal((1, height + size - 1, width + size - 1, 3), (size, size, 3, 2))
    algorithm = winograd if size <= 5 else fourier
    expected = [scipy.signal.correlate(x[0], kernel[..., i], "valid") for i in range(2)]
    found = jax.jit(lambda x, kernel: algorithm(kernel)(x))(x, kernel)
    assert_close(found[0], np.concatenate(expected, axis=-1))


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (7, 1), (4, 2)])
def test_derivatives_match_the_direct_convolution(size, stride):
    inputs = normal((2, 26, 22, 16), (size, size, 16, 17))
    found = with_derivatives(lambda x, kernel: correlate(x, kernel, stride), *inputs)
    assert_close(found, with_derivatives(lambda x, kernel: direct(x, kernel, stride), *inputs))


def test_strips_join_up():
    inputs = normal((2, 71, 6, 2), (3, 3, 2, 2))
    found = with_derivatives(lambda x, k: in_strips(lambda x: direct(x, k), x, 3, 16), *inputs)
    assert_close(found, with_derivatives(direct, *inputs))


@pytest.mark.parametrize("height", [5, 16])
def test_depthwise_and_its_derivatives_match_a_diagonal_kernel(height):
    def dense(x, kernel):
        return direct(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), kernel[..., None] * jnp.eye(3))

    inputs = normal((2, height, 7, 3), (3, 3, 3))
    assert_close(with_derivatives(depthwise, *inputs), with_derivatives(dense, *inputs))


def test_an_accelerator_keeps_its_own_convolution(monkeypatch):
    monkeypatch.setattr(convolution.jax, "default_backend", lambda: "gpu")
    assert "conv_general" in str(
        jax.make_jaxpr(correlate)(*normal((2, 32, 32, 16), (3, 3, 16, 16)))
    )


@pytest.mark.parametrize("method", ["sissr", "sissr_plus"])
def test_bfloat16_keeps_invariance_to_its_rounding(camera, method):
    module, rgb = backbones.HSCNNR(width=8, blocks=1), np.random.default_rng(0).random((20, 20, 3))
    variables = jax.jit(module.init)(jax.random.key(0), rgb)
    wide, narrow = (
        jax.jit(methods.WRAPPERS[method](in_precision(module.apply, precision), camera))
        for precision in ("float32", "bfloat16")
    )
    plain = narrow(variables, rgb)
    assert plain.dtype == jnp.float32
    assert 1e-4 < np.median(np.abs(plain / wide(variables, rgb) - 1)) < 0.05
    for gain in (1e-8, 0.37, 1e8):
        assert_close(narrow(variables, gain * rgb) / gain, plain, 0.02)
