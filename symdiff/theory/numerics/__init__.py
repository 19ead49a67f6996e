"""Floating-point tools that know expressions but not models: evaluation, enclosures, quadrature and grids."""
