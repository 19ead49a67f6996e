"""Index notation and its calculus: SymPy in, loops kept as loops, SymPy out."""
