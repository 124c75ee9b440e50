"""Scores models over gain and exposure and under stress, and compares two cubes."""
