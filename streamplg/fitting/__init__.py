"""From measured data to a model, and how well a model forecasts."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so planning a test never waits for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
