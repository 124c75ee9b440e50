"""Readers and writers of file formats: cubes, images, tables and PyTorch checkpoints."""
