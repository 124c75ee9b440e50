"""tensorflow-datasets builders of spectral cubes."""
