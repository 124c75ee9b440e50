"""How a model is scored: over gain and exposure, under stress, and against a reference."""
