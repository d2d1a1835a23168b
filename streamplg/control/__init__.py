"""PLQG: linear-quadratic control on a cPLG's predictive state."""

from streamplg.control.design import Weights
from streamplg.control.optimal import Policy
from streamplg.control.plqg import PLQG, UnreachableWarning

__all__ = ["PLQG", "Policy", "UnreachableWarning", "Weights"]
