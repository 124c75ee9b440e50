"""Trained models: how they are opened, and run on images of any size."""

from sissr_jax.models.loading import load_model
from sissr_jax.models.model import Model

__all__ = ["Model", "load_model"]
