"""How light becomes an RGB image, as pure functions with channels last."""
