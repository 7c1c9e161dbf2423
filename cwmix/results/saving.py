"""Summaries and saved models."""

from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Saving(Figures, Prediction):
    pass
