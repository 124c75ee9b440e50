"""Everything that is read from or written to disk: cubes, colour tables, runs and models."""
