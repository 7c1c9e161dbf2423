"""Standard errors and tests."""

from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Inference(Figures, Prediction):
    pass
