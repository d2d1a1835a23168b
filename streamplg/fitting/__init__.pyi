from .ce import ce_policy as ce_policy
from .default import fit as fit
from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .evaluation import evaluate_fit as evaluate_fit
from .psim import fit_psim as fit_psim
