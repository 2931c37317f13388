"""Batches of groups: their container, their validation and how work runs over them."""
