"""A user's own part, and simulated data for it."""

import numpy as np
import pandas as pd

from cwmix import Part


class Exponential(Part):
    """Exponential waiting times."""

    columns = ("wait",)

    def log_prob(self, params, block):
        rate = params["rate"][..., None]
        return np.log(rate) - rate * block[self.columns[0]]

    def statistics(self, params, block, resp):
        return {"mass": resp.sum(-1), "total": resp @ block[self.columns[0]]}

    def update(self, params, stats):
        return {"rate": stats["mass"] / stats["total"]}

    def n_params(self, k):
        return k


class ExponentialCost(Exponential):
    """The same law for the column of that name in the storage tests' data."""

    columns = ("cost",)


def waits(n=400):
    """Rates 2 and 0.1, beside a regression and a concomitant that also tell them apart."""
    rng = np.random.default_rng(0)
    w, x = rng.normal(size=(2, n))
    z = (rng.logistic(size=n) < 2 * w).astype(int)
    y = np.where(z, 4 + x, -x) + rng.normal(size=n)
    wait = rng.exponential(np.where(z, 10, 0.5))
    return pd.DataFrame({"wait": wait, "x": x, "y": y, "w": w, "z": z})
