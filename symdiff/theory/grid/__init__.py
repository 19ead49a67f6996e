"""A diffusion in one or two dimensions as a Markov jump process on a grid, for the forward and backward equations."""
