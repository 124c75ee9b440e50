"""Presents results as terminal output, tables, figures, the report page and the viewer."""
