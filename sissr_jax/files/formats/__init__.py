"""One module a cube format, with `write` and a `read` that leaves the values on disk."""
