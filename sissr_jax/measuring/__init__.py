"""Measurements from cubes: reflectance calibration, statistics and the spectra of regions."""
