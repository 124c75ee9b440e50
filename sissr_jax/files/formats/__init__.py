"""One module a cube format. Its `open_*` reads the header and leaves the values on disk."""
