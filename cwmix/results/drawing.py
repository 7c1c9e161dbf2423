"""Boundaries and plots."""

from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Drawing(Figures, Prediction):
    pass
