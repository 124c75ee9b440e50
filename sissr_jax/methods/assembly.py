"""The registries of methods, and the construction of a method from a config."""

import functools
import inspect
from collections.abc import Callable, Mapping

import flax.linen as nn

from sissr_jax.backbones import BACKBONES, Convention
from sissr_jax.backbones.adapters import Nnx, switches
from sissr_jax.config import Config
from sissr_jax.errors import InputError, unknown
from sissr_jax.methods.any_camera import sissr_any
from sissr_jax.methods.method import Classical
from sissr_jax.methods.network import Network, Wrapper
from sissr_jax.methods.plus import sissr_plus, sissr_plus_even, sissr_plus_local
from sissr_jax.methods.regression import Linear, RootPolynomial
from sissr_jax.methods.scale_invariant import sissr, ssr, ssr_min_max, ssr_n, ssr_n_input
from sissr_jax.methods.sparse_coding import SparseCoding
from sissr_jax.methods.surface import Surface
from sissr_jax.registry import lookup, names_code

WRAPPERS: dict[str, Wrapper] = {
    "ssr": ssr,
    "ssr_n": ssr_n,
    "ssr_n_input": ssr_n_input,
    "ssr_min_max": ssr_min_max,
    "sissr": sissr,
    "sissr_plus": sissr_plus,
    "sissr_plus_even": sissr_plus_even,
    "sissr_plus_local": sissr_plus_local,
    "sissr_any": sissr_any,
}
CLASSICAL: dict[str, type[Classical]] = {
    "linear": Linear,
    "root_polynomial": RootPolynomial,
    "sparse_coding": SparseCoding,
}
STANDALONE: dict[str, type[Classical | Surface]] = {**CLASSICAL, "surface": Surface}
"""The methods that take no backbone."""


def trained_as(method: str) -> str:
    """Returns the name of the method whose weights `method` uses, which is usually itself."""
    return getattr(WRAPPERS.get(method), "trained_as", "") or method


def without_unused_backbone(config: Config) -> Config:
    """Returns the config with the backbone `none`, if its method takes no backbone."""
    return config.changed({"backbone": "none"}) if config.method in STANDALONE else config


def assemble(
    config: Config,
    bands: int,
    wrap: Wrapper | None = None,
    backbone: Callable | None = None,
    channels: int = 3,
) -> Network | Classical | Surface:
    """Builds the method that a config describes. `wrap` and `backbone` override the config's."""
    if config.method in STANDALONE:
        kind: Callable[..., Classical | Surface] = STANDALONE[config.method]
        return kind(**_checked_options(kind, config.options))
    wrap = wrap or lookup("method", config.computed_as or config.method, WRAPPERS | STANDALONE)
    backbone = backbone or lookup("backbone", config.backbone, BACKBONES)
    options, convention = (
        _checked_options(backbone, config.options),
        Convention(**config.convention),
    )
    required = [name for name, p in _parameters(backbone).items() if p.default is p.empty]
    options = switches(required, training=False) | options
    if "in_channels" in _parameters(backbone):
        options = {"in_channels": channels} | options
    if "rngs" in _parameters(backbone):
        return Network(wrap, Nnx(functools.partial(backbone, bands, **options)), convention)
    module = backbone(bands=bands, **options) if "bands" in _parameters(backbone) else None
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{config.backbone} is not a backbone. Write a Linen module with a field `bands`, or "
            "an NNX module that is built as Net(bands, rngs=rngs)."
        )
    return Network(wrap, module, convention)


def check_switches(config: Config) -> None:
    """Refuses a word such as `off` for a custom backbone's switch, where it would count as true."""
    if not names_code(config.backbone):
        return
    parameters = _parameters(lookup("backbone", config.backbone, BACKBONES))
    for name, value in config.options.items():
        known = parameters.get(name)
        is_switch = known and isinstance(known.default, bool) and "str" not in str(known.annotation)
        if is_switch and isinstance(value, str):
            raise InputError(f"options.{name} takes true or false, not {value!r}.")


def _parameters(kind: Callable) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind.__init__ if isinstance(kind, type) else kind).parameters  # type: ignore[misc]


def _checked_options(kind: Callable, options: Mapping[str, object]) -> dict[str, object]:
    parameters = _parameters(kind)
    known = [name for name in parameters if name not in ("self", "name", "parent", "bands", "rngs")]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    is_built_in = kind in (*BACKBONES.values(), *STANDALONE.values())
    for name, value in options.items():
        if name not in known and not takes_any:
            raise unknown(f"option of {kind.__name__}", name, known)
        if is_built_in and not _is_like(value, default := parameters[name].default):
            raise InputError(
                f"options.{name} takes a value like {1 if default is None else default}, with "
                f"sizes of 1 or more, not {value!r}."
            )
    return options


def _is_like(value: object, default: object) -> bool:
    """Checks a built-in option, which is a boolean, a positive size or a tuple of sizes."""
    if isinstance(default, tuple):
        return isinstance(value, tuple) and bool(value) and all(_is_like(v, 1) for v in value)
    if isinstance(default, bool):
        return isinstance(value, bool)
    return value is default or (type(value) is int and value > 0)
