"""Priors and posteriors in Parquet files. It needs the extra `storage`."""

from jaxconj.storage.header import Header, read_header
from jaxconj.storage.loading import load, load_ids
from jaxconj.storage.saving import save

__all__ = ["Header", "load", "load_ids", "read_header", "save"]
