"""Image formation, from spectra to RGB, as pure functions of arrays with channels last."""
