"""Continuous families for one number."""
