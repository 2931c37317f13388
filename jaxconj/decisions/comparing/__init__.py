"""Comparing posteriors: the best of several arms, and the difference or ratio of two."""
