"""Simulation, the bootstrap and imputation."""

from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Resampling(Figures, Prediction):
    pass
