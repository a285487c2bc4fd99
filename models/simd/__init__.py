"""Sixteen numbers at a time inside numba kernels, whose own vectoriser gives up on short rows and on table lookups."""
