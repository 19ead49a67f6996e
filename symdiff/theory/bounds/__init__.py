"""Bounds on the two parts of the optimisation error, and the settings that bring them below a target."""
