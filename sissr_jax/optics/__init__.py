"""Cameras and illuminants, by name or from a file."""
