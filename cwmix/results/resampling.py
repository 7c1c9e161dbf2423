"""Prediction intervals, simulation, imputation and the bootstrap."""

from typing import Any

import pandas as pd

from cwmix.checks import whole, within
from cwmix.errors import InputError
from cwmix.formula import as_frame
from cwmix.resampling.intervals import Intervals
from cwmix.resampling.trials import with_trials
from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Resampling(Figures, Prediction):
    def predict_interval(
        self, new: Any = None, alpha: float = 0.05, trials: int | None = None
    ) -> pd.DataFrame:
        """The expected response, and quantiles of the mixture's law of it given the covariates.

        The interval is for a new observation, with the estimates taken as known. For counts it
        holds at least ``1 - alpha``, its ends included.

        Parameters
        ----------
        new : DataFrame, optional
            As for `predict`. After ``missing="em"``, a missing regressor widens the interval.
        alpha : float
            The probability outside the interval, half on each side.
        trials : int, optional
            For the binomial family, the number of trials in every row. By default it is 1, or
            for a ``cbind`` response each row's own total.

        Returns
        -------
        DataFrame
            `mean`, `lower` and `upper`, on the scale of `predict`: shares for the binomial.

        Examples
        --------
        >>> from cwmix import cwm, datasets
        >>> fit = cwm("height ~ father_height", data=datasets.load("galton"), k=2)
        >>> fit.predict_interval({"father_height": 175}).columns.tolist()
        ['mean', 'lower', 'upper']
        """
        part, params = self._regression("predict_interval")
        alpha = within("alpha", alpha, 1e-12, 1 - 1e-12, "between 0 and 1, such as 0.05 for 95%")
        if trials is not None:
            trials = whole("trials", trials)
            if part.family.name != "binomial":
                raise InputError(f"trials is for family='binomial', not {part.family.name!r}.")
        counted = len(self._estimate.design.response) == 2 and trials is None
        if counted and new is not None:
            new = with_trials(self._estimate.design, as_frame(new))
        observations = self._rows_for(new, "predict_interval", response=counted, regression=True)
        intervals = Intervals(self._estimate, part, params, alpha, trials)
        intervals.check(observations)
        return self._rowwise(observations, intervals, ["mean", "lower", "upper"])
