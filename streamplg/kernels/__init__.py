"""Compiled arithmetic. No other package imports numba."""
