"""Measures for images whose exposure is unknown: the estimate first gets the best gain."""

import dataclasses

import jax.numpy as jnp

from sissr_jax.measures.base import Conditions, Measure, Spectra, Terms


def aligned(measure: Measure) -> Measure:
    """Returns the measure after one least-squares gain an image, which is never negative."""

    def terms(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
        known, axes = jnp.isfinite(reference), (-1, -2, -3)[: reference.ndim]
        along = jnp.sum(jnp.where(known, reference, 0) * estimate, axes, keepdims=True)
        energy = jnp.sum(jnp.where(known, estimate, 0) ** 2, axes, keepdims=True)
        gain = jnp.abs(along) / jnp.where(energy == 0, 1, energy)
        return measure.terms(reference, gain * estimate, conditions)

    return dataclasses.replace(
        measure, label=f"scale-aligned {measure.label}", terms=terms, overlap=None
    )
