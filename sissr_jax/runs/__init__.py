"""Stored trainings and models: run folders, checkpoints and model files."""
