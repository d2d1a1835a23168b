"""From measured data to a model, and how well a model forecasts."""

from streamplg.fitting.ce import ce_policy
from streamplg.fitting.default import fit
from streamplg.fitting.evaluation import Evaluation, evaluate, evaluate_fit
from streamplg.fitting.psim import fit_psim

__all__ = ["Evaluation", "ce_policy", "evaluate", "evaluate_fit", "fit", "fit_psim"]
