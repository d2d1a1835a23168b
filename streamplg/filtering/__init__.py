"""What every kind of model has in common: its engine, its filter and its file."""

from streamplg.filtering.engine import Engine
from streamplg.filtering.filter import Filter, Forecast, Run
from streamplg.filtering.model import Model, ModelFile

__all__ = ["Engine", "Filter", "Forecast", "Model", "ModelFile", "Run"]
