"""river, both ways: any model as a river estimator, and any river regressor as a PSIM's learner."""

from streamplg.rivers.estimators import RiverDetector, RiverForecaster
from streamplg.rivers.psim import RiverPSIM

__all__ = ["RiverDetector", "RiverForecaster", "RiverPSIM"]
