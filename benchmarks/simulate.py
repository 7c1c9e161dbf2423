"""Seeded simulated data. The parameters are drawn first, so they don't depend on `n`."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cwmix.arrays import Array

TRIALS = 10


def clusters(n: int, d: int, k: int) -> tuple[pd.DataFrame, Array]:
    """Overlapping Gaussian clusters of unlike size and shape in x0, x1, ..., and their labels."""
    rng = np.random.default_rng(0)
    means = rng.normal(size=(k, d)) * 4 / np.sqrt(d)
    shapes = np.eye(d) + rng.normal(size=(k, d, d)) * 0.4 / np.sqrt(d)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))
    return _mix(rng, labels, means, shapes), labels


def regressions(
    n: int, family: str = "gaussian", concomitant: bool = False, group_size: int = 1
) -> pd.DataFrame:
    """Three regressions of y on x0, x1 and x2, whose weights may depend on w.

    Rows with one `id` share a component. A binomial y has its `failures` beside it.
    """
    rng = np.random.default_rng(0)
    coef = np.array([[-1.0, 0.6, -0.4, 0.2], [0.3, -0.6, 0.4, 0.3], [1.5, 0.2, 0.3, -0.6]])
    ids = np.arange(n) // group_size
    w = rng.normal(size=ids[-1] + 1)
    utility = [0.0, 0.3, -0.2] + concomitant * np.outer(w, [0.0, 1.0, -1.0])
    labels = (utility + rng.gumbel(size=utility.shape)).argmax(1)[ids]
    x = rng.normal(size=(n, 3))
    line = coef[labels, 0] + (coef[labels, 1:] * x).sum(1)
    frame = _frame(x).assign(w=w[ids], id=ids)
    if family == "poisson":
        return frame.assign(y=rng.poisson(np.exp(1 + line)))
    if family == "binomial":
        y = rng.binomial(TRIALS, expit(line))
        return frame.assign(y=y, failures=TRIALS - y)
    return frame.assign(y=rng.normal(line, 0.4 + 0.1 * labels))


def factors(n: int, d: int, k: int, q: int) -> pd.DataFrame:
    """Clusters that each have q factors."""
    rng = np.random.default_rng(0)
    means, loadings = rng.normal(size=(k, d)), rng.normal(size=(k, q, d))
    noise = rng.uniform(0.5, 1.5, d)
    return _mix(rng, rng.integers(k, size=n), means, loadings) + noise * rng.normal(size=(n, d))


def hierarchies(n: int, d: int, k: int, groups: int) -> pd.DataFrame:
    """Clusters that each split the variables their own way into groups, which join in pairs."""
    rng = np.random.default_rng(0)
    shapes = []
    for _ in range(k):
        group = rng.permutation(d) % groups
        same, paired = (np.equal.outer(g, g) for g in (group, group // 2))
        shapes.append(np.linalg.cholesky(0.1 + 0.2 * paired + 0.4 * same + 0.3 * np.eye(d)).T)
    means = rng.normal(size=(k, d))
    return _mix(rng, rng.integers(k, size=n), means, np.array(shapes))


def with_gaps(frame: pd.DataFrame, share: float = 0.1) -> pd.DataFrame:
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def _mix(rng: np.random.Generator, labels: Array, means: Array, shapes: Array) -> pd.DataFrame:
    values = np.empty((len(labels), means.shape[1]))
    for g, (mean, shape) in enumerate(zip(means, shapes)):
        rows = labels == g
        values[rows] = mean + rng.normal(size=(rows.sum(), len(shape))) @ shape
    return _frame(values)


def _frame(values: Array) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x")
