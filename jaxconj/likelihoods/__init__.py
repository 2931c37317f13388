"""Data: one likelihood a file, with its formulas, and the verbs that work on them all."""
