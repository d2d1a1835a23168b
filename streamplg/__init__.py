"""Streaming forecasts and control with predictive-state filters."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so a client never waits for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
