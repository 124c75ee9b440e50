"""Whole studies: grids of runs, their stored results, and the study of the measures."""
