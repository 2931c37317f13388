"""Pictures of a screen. Each function draws on the Axes given, or on new ones, and returns them."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        'plots need matplotlib; install it, or run pip install ".[plot]" in a clone of jaxconj',
        name="matplotlib",
    )

from jaxconj.plot.population import prior, shrinkage
from jaxconj.plot.selection import discoveries, top_groups

__all__ = ["discoveries", "prior", "shrinkage", "top_groups"]
