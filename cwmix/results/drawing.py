"""Boundaries and plots."""

from typing import Any

from cwmix.boundaries import Boundary
from cwmix.errors import InputError
from cwmix.results.figures import Figures
from cwmix.results.prediction import Prediction


class Drawing(Figures, Prediction):
    def boundary(self, a: Any = 0, b: Any = 1) -> Boundary:
        """The surface on which components `a` and `b`, by name or number, are equally likely.

        Examples
        --------
        >>> from cwmix import datasets, fmr
        >>> fmr("y ~ x", datasets.load("simdata1"), k=2).boundary()
        <Boundary between 0 and 1 in (x, y): hyperbola>
        """
        if self.k == 1:
            raise InputError("A boundary needs two components, and this fit has k=1.")
        first, second = self._component(a), self._component(b)
        if first == second:
            raise InputError(f"a={a!r} and b={b!r} are the same component. Name two.")
        return Boundary(self, first, second)

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw the fit with matplotlib.

        Parameters
        ----------
        kind : str, optional
            "clusters", "mean", "density", "boundary", "criteria", "posterior", "residuals",
            "confusion", "coefficients", "convergence", "hierarchy" or "loadings". The default is
            "clusters"; "density" for a single variable, and "boundary" for a model without rows.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default, a new figure.
        **options
            `x` and `y` choose the variables, `at` holds others at given values, and `data` shows
            other rows than the training rows. docs/plots.md lists the options of each kind.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from cwmix import cwm, datasets
        >>> fit = cwm("weight ~ height", datasets.load("students_sim"), k=2)
        >>> fit.plot().get_xlabel()
        'height'
        """
        from cwmix.report.plots.kinds import plot

        return plot(self, kind, ax, options)
