"""Sweeps over grids of runs, their stored results, and the study of the similarity measures."""
