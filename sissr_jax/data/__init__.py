"""Data sets of cubes or of tabulated spectra, and the batches that training draws from them."""
