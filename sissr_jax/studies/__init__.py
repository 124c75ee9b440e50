"""Experiments on a model or a measure. They return tables."""
