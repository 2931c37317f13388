"""Families for one count."""
