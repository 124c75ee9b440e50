"""Data sets, the cameras that look at them, and the patches that training draws."""
