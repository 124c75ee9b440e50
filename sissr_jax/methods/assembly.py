"""The methods by name, and how a config becomes one."""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeVar

import flax.linen as nn

from sissr_jax.backbones import BACKBONES, Convention
from sissr_jax.config import Config
from sissr_jax.errors import InputError, unknown
from sissr_jax.methods.classical import Classical
from sissr_jax.methods.network import Network, Wrapper
from sissr_jax.methods.plus import sissr_plus, sissr_plus_local
from sissr_jax.methods.regression import Linear, RootPolynomial
from sissr_jax.methods.sparse_coding import SparseCoding
from sissr_jax.methods.wrappers import sissr, ssr, ssr_n, ssr_n_input
from sissr_jax.registry import lookup

Built = TypeVar("Built")

WRAPPERS: dict[str, Wrapper] = {
    "ssr": ssr,
    "ssr_n": ssr_n,
    "ssr_n_input": ssr_n_input,
    "sissr": sissr,
    "sissr_plus": sissr_plus,
    "sissr_plus_local": sissr_plus_local,
}
CLASSICAL: dict[str, type[Classical]] = {
    "linear": Linear,
    "root_polynomial": RootPolynomial,
    "sparse_coding": SparseCoding,
}


def trained_as(method: str) -> str:
    """Returns the name of the method whose training gives this one its weights."""
    return getattr(WRAPPERS.get(method), "trained_as", "") or method


def assemble(
    config: Config,
    bands: int,
    wrap: Wrapper | None = None,
    backbone: Callable[..., nn.Module] | None = None,
) -> Network | Classical:
    """Returns the method that a config describes. A given wrapper or backbone replaces its own."""
    if config.method in CLASSICAL:
        return _construct(CLASSICAL[config.method], config.options)
    wrap = wrap or lookup("method", config.method, WRAPPERS | CLASSICAL)
    backbone = backbone or lookup("backbone", config.backbone, BACKBONES)
    module = _construct(backbone, config.options | {"bands": bands})
    return Network(wrap, module, Convention(**config.convention))


def _construct(kind: Callable[..., Built], options: Mapping[str, object]) -> Built:
    parameters = inspect.signature(kind).parameters
    known = [name for name in parameters if name not in ("name", "parent")]
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    is_ours = kind in (*BACKBONES.values(), *CLASSICAL.values())
    for name, value in options.items():
        if name not in known:
            raise unknown(f"option of {kind.__name__}", name, known)
        default = parameters[name].default
        if is_ours and not _is_like(value, default):
            raise InputError(
                f"options.{name} takes a value like {1 if default is None else default}, with "
                f"sizes of 1 or more, not {value!r}."
            )
    return kind(**options)


def _is_like(value: object, default: object) -> bool:
    """Our own options are switches, sizes and tuples of sizes."""
    if isinstance(default, tuple):
        return isinstance(value, tuple) and bool(value) and all(_is_like(v, 1) for v in value)
    if isinstance(default, bool):
        return isinstance(value, bool)
    return value is default or (type(value) is int and value > 0)
