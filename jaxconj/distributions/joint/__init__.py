"""Families for several numbers, which lie on axes after the batch."""
