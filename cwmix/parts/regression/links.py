"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from cwmix.arrays import Array

Map = Callable[[Array], Array]


@dataclass(frozen=True)
class Link:
    """eta = link(mean), with the inverse and its derivative, `slope(eta, mean)`."""

    link: Map
    mean: Map
    slope: Callable[[Array, Array], Array]
    # True if eta is a power of the mean, and so has units.
    power: bool = False
    # For probabilities: log p, log(1 - p) and log dp/deta, accurate far into the tails.
    logs: Callable[[Array], tuple[Array, Array, Array]] | None = None


def _special(name: str) -> Map:
    """SciPy loads its special functions on first use, which keeps `import cwmix` quick."""
    return lambda values: getattr(scipy.special, name)(values)


def _exp(eta: Array) -> Array:
    # Squares of the result must neither overflow nor vanish.
    return np.exp(np.clip(eta, -300.0, 300.0))


def _positive(eta: Array) -> Array:
    return np.where(eta > 0, eta, np.nan)


def _logit_logs(eta: Array) -> tuple[Array, Array, Array]:
    log_p = scipy.special.log_expit(eta)
    return log_p, log_p - eta, 2.0 * log_p - eta


def _log_normal(eta: Array) -> Array:
    return -0.5 * (eta * eta + np.log(2.0 * np.pi))


def _cloglog_logs(eta: Array) -> tuple[Array, Array, Array]:
    rate = _exp(eta)
    return np.log(-np.expm1(-rate)), -rate, eta - rate


def _cauchit_logs(eta: Array) -> tuple[Array, Array, Array]:
    log_pi = np.log(np.pi)
    log_p, log_q = np.log(np.arctan2(1.0, -eta)), np.log(np.arctan2(1.0, eta))
    return log_p - log_pi, log_q - log_pi, -np.log1p(eta * eta) - log_pi


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, lambda eta, mu: np.ones(()), power=True),
    "log": Link(
        np.log, _exp, lambda eta, mu: mu, logs=lambda eta: (eta, np.log(-np.expm1(eta)), eta)
    ),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta, mu: -mu * mu, power=True),
    "inverse_squared": Link(
        lambda mu: mu**-2.0, lambda eta: eta**-0.5, lambda eta, mu: -0.5 * mu / eta, power=True
    ),
    "sqrt": Link(np.sqrt, lambda eta: _positive(eta) ** 2, lambda eta, mu: 2.0 * eta, power=True),
    "logit": Link(
        _special("logit"), _special("expit"), lambda eta, mu: mu * (1.0 - mu), logs=_logit_logs
    ),
    "probit": Link(
        _special("ndtri"),
        _special("ndtr"),
        lambda eta, mu: np.exp(_log_normal(eta)),
        logs=lambda eta: (
            scipy.special.log_ndtr(eta),
            scipy.special.log_ndtr(-eta),
            _log_normal(eta),
        ),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-_exp(eta)),
        lambda eta, mu: np.exp(eta - _exp(eta)),
        logs=_cloglog_logs,
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: np.arctan2(1.0, -eta) / np.pi,
        lambda eta, mu: 1.0 / (np.pi * (1.0 + eta * eta)),
        logs=_cauchit_logs,
    ),
}
