"""How often 95% intervals cover the true coefficients, in simulated overlapping mixtures.

Usage: python benchmarks/coverage.py [replicates]
"""

import sys

import numpy as np
import pandas as pd

from cwmix import cwm, fmr

ROWS = 1000
# The intercept and slope of each component, and of the concomitant model's log odds.
LINES = {
    "gaussian": np.array([[0.0, 1.0], [2.5, -0.5]]),
    "poisson": np.array([[1.0, 0.4], [2.0, -0.2]]),
    "concomitant": np.array([[0.0, 1.0], [2.5, -0.5]]),
}
LOG_ODDS = np.array([0.4, 1.0])
SCENARIOS = tuple(LINES)


def replicate(scenario, seed):
    """A fit started from the true labels, and the true coefficients by key."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=ROWS)
    z = (rng.logistic(size=ROWS) < LOG_ODDS[0] + LOG_ODDS[1] * w).astype(int)
    x = rng.normal(0.5 * z if scenario == "gaussian" else 0.0, 1.0, ROWS)
    eta = LINES[scenario][z, 0] + LINES[scenario][z, 1] * x
    y = rng.poisson(np.exp(eta)) if scenario == "poisson" else rng.normal(eta)
    data = {"y": y, "x": x, "w": w}
    truth = {
        ("regression", g, term): value
        for g, line in enumerate(LINES[scenario])
        for term, value in zip(("Intercept", "x"), line)
    }
    if scenario == "gaussian":
        return cwm("y ~ x", data, 2, init=z), truth
    if scenario == "poisson":
        return fmr("y ~ x", data, 2, family="poisson", init=z), truth
    truth = {("concomitant", 1, term): value for term, value in zip(("Intercept", "w"), LOG_ODDS)}
    return fmr("y ~ x", data, 2, concomitant="~ w", init=z), truth


def coverage(scenario, replicates):
    """The share covered for each coefficient, and the mean posterior of rows' unlikelier component.

    An interval that is NaN counts as a miss.
    """
    covered, doubt = [], []
    for seed in range(replicates):
        fit, truth = replicate(scenario, seed)
        ends = fit.conf_int()
        ends = dict(zip(ends.index, ends.to_numpy()))
        covered.append([ends[key][0] <= value <= ends[key][1] for key, value in truth.items()])
        doubt.append(fit.posterior.to_numpy().min(1).mean())
    index = pd.MultiIndex.from_tuples(truth, names=["part", "component", "term"])
    return pd.Series(np.mean(covered, axis=0), index), float(np.mean(doubt))


def main(replicates=1000):
    tables = {}
    for scenario in SCENARIOS:
        covered, doubt = coverage(scenario, replicates)
        tables[scenario] = pd.DataFrame({"coverage %": 100 * covered, "overlap %": 100 * doubt})
    print(f"{replicates} simulated data sets of {ROWS} rows each, fitted from the true labels")
    print(pd.concat(tables, names=["model"]).round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
