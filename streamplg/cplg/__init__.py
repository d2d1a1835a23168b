"""The cPLG: a model equal to a Kalman filter's, with its filter and its bank."""

from streamplg.cplg.model import CPLG

__all__ = ["CPLG"]
