"""Distributions: one family a file, the point mass and the mixture."""
