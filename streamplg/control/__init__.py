"""PLQG: linear-quadratic control on a cPLG's predictive state."""

from streamplg.control.plqg import PLQG

__all__ = ["PLQG"]
