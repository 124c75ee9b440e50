"""The built-in configs. Each module has `get_config`, and `get_grid` if it can be swept."""
