"""Text, plots and pages, made from tables."""
