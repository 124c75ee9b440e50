"""The viewer: one page that holds a cube, and needs no other file and no network."""

from sissr_jax.reports.viewer.page import write_viewer

__all__ = ["write_viewer"]
