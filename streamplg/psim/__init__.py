"""The predictive state inference machine: a filter that is learned, with no model of the plant."""

from streamplg.psim.model import PSIM, PSIMFilter

__all__ = ["PSIM", "PSIMFilter"]
