"""Laws of the response, each as a log-density with a score and a weight per row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy

from cwmix.arrays import Array
from cwmix.parts.protocol import Params
from cwmix.parts.quadratic import LOG_2PI
from cwmix.parts.regression.links import LINKS
from cwmix.parts.student import Tails

# From responsibilities to weighted scores and weights in eta, both as for a dispersion of 1,
# and the statistics of the family's own parameters.
Slopes = Callable[[Array], tuple[Array, Array, dict[str, Array]]]
_MOST_ROUNDED_COUNT = 1000


class Response:
    """The response of a block, with what families derive from it once."""

    def __init__(self, y: Array, trials: Array | None = None) -> None:
        self.y, self.trials = y, trials

    @cached_property
    def single(self) -> "Response | None":
        """Counts in single precision, unless they are so large that their terms would cancel."""
        largest = self.y if self.trials is None else self.trials
        if largest.max(initial=0.0) > _MOST_ROUNDED_COUNT:
            return None
        trials = None if self.trials is None else self.trials.astype(np.float32)
        return Response(self.y.astype(np.float32), trials)

    @cached_property
    def log_y(self) -> Array:
        return np.log(self.y)

    @cached_property
    def log_ways(self) -> Array:
        """The log-density's term that holds only counts."""
        ways = -scipy.special.gammaln(self.y + 1.0)
        trials = 1.0 if self.trials is None else self.trials
        return (
            ways
            + scipy.special.gammaln(trials + 1.0)
            - scipy.special.gammaln(trials - self.y + 1.0)
        )

    @cached_property
    def log_factorial(self) -> Array:
        return scipy.special.gammaln(self.y + 1.0)

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        values, index = np.unique(self.y, return_inverse=True)
        return values, index


class Family(ABC):
    name: ClassVar[str]
    # The default comes first.
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[str] = "real numbers"
    discrete: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = True
    # True if the density is unbounded as the dispersion vanishes.
    can_collapse: ClassVar[bool] = True
    # The link, if any, under which single precision will do for sorting out starts.
    rounded_link: ClassVar[str | None] = None
    tails: Tails | None = None

    @abstractmethod
    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        """Log-densities for `(S, K, n)` linear predictors, which it may overwrite."""

    @abstractmethod
    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        """The frozen `scipy.stats` distribution, for quantiles and draws."""

    def allows(self, y: Array) -> Array:
        return np.ones(y.shape, bool)

    def first_dispersion(self, y: Array) -> float:
        return 1.0

    def spread(self, params: Params, stats: dict[str, Array]) -> Array:
        """What `dispersion` needs, from summed statistics."""
        return stats["deviance"] / stats["mass"]

    def dispersion(self, spread: Array) -> Array:
        return spread


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("skn,skn->sk", first, second)


def _capped_exp(eta: Array) -> Array:
    """exp(eta), with `eta` cut in place to where the least responsibility still cancels it."""
    cap = np.full(eta.shape[-1], 300.0 if eta.dtype == float else 30.0, eta.dtype)
    return np.exp(np.minimum(eta, cap, out=eta))


def is_count(y: Array) -> Array:
    return (y >= 0) & (y == np.floor(y))


def _scored(resp: Array, residual: Array, slope: Array, variance: Any) -> tuple[Array, Array]:
    shared = resp * (slope / variance)
    return shared * residual, shared * slope


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        mean = LINKS[link].mean(eta)
        residual = response.y - mean
        squares = residual * residual
        log_prob, weigh = self._density(squares, params)

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            weights, stats = weigh(resp)
            stats["deviance"] = _dot(weights, squares)
            if link == "identity":
                return weights * residual, weights, stats
            return *_scored(weights, residual, LINKS[link].slope(eta, mean), 1.0), stats

        return log_prob, slopes

    def _density(self, squares: Array, params: Params) -> tuple[Array, Callable[[Array], Any]]:
        variance = params["dispersion"][..., None]
        log_prob = squares * (-0.5 / variance) - 0.5 * (np.log(variance) + LOG_2PI)
        return log_prob, lambda resp: (resp, {"mass": resp.sum(-1)})

    def first_dispersion(self, y: Array) -> float:
        return float(y.var())

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.norm(mean, np.sqrt(dispersion))


@dataclass(frozen=True)
class Student(Gaussian):
    tails: Tails = field(default_factory=Tails)
    name = "t"

    def _density(self, squares: Array, params: Params) -> tuple[Array, Callable[[Array], Any]]:
        ratio = squares * (1.0 / (params["dispersion"] * params["dof"]))[..., None]
        ratio += 1.0
        log_prob, weigh = self.tails.evaluate(params["dof"], ratio, 1)
        log_prob -= 0.5 * np.log(params["dispersion"])[..., None]
        return log_prob, weigh

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.t(dof, mean, np.sqrt(dispersion))


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    links = ("log", "identity", "sqrt")
    support = "whole numbers from 0"
    discrete = True
    has_dispersion = can_collapse = False
    rounded_link = "log"

    def allows(self, y: Array) -> Array:
        return is_count(y)

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        if link == "log":
            mean = _capped_exp(eta)
            log_prob = np.multiply(eta, response.y, out=eta)
        else:
            mean = LINKS[link].mean(eta)
            log_prob = response.y * np.log(mean)
        log_prob -= mean
        log_prob -= response.log_factorial

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            if link != "log":
                return *_scored(resp, response.y - mean, LINKS[link].slope(eta, mean), mean), {}
            weights = resp * mean
            scores = resp * response.y
            scores -= weights
            return scores, weights, {}

        return log_prob, slopes

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.poisson(mean)


@dataclass(frozen=True)
class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log")
    support = "0 and 1, two levels, or cbind(successes, failures) of whole numbers from 0"
    discrete = True
    has_dispersion = can_collapse = False
    rounded_link = "logit"

    def allows(self, y: Array) -> Array:
        return is_count(y) & ((y <= 1) | (len(y) == 2))

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        log_prob, slopes = (
            self._logit(response, eta) if link == "logit" else self._other(response, eta, link)
        )
        if response.trials is not None:
            log_prob += response.log_ways
        return log_prob, slopes

    def _logit(self, response: Response, eta: Array) -> tuple[Array, Slopes]:
        odds = _capped_exp(eta)
        total = odds + 1.0
        log_total = np.log(total)
        if response.trials is not None:
            log_total *= response.trials
        log_prob = np.multiply(eta, response.y, out=eta)
        log_prob -= log_total

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            expected = odds / total
            expected *= resp
            if response.trials is not None:
                expected *= response.trials
            scores = resp * response.y
            scores -= expected
            expected /= total
            return scores, expected, {}

        return log_prob, slopes

    def _other(self, response: Response, eta: Array, link: str) -> tuple[Array, Slopes]:
        logs = LINKS[link].logs
        assert logs is not None
        log_p, log_q, log_slope = logs(eta)
        trials = 1.0 if response.trials is None else response.trials
        failures = trials - response.y

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            up, down = np.exp(log_slope - log_p), np.exp(log_slope - log_q)
            return resp * (response.y * up - failures * down), resp * (trials * up * down), {}

        return response.y * log_p + failures * log_q, slopes

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.binom(1 if trials is None else np.asarray(trials).astype(int), mean)


@dataclass(frozen=True)
class Gamma(Family):
    """The dispersion is 1 / shape."""

    name = "gamma"
    links = ("log", "inverse", "identity")
    support = "numbers above 0"

    def allows(self, y: Array) -> Array:
        return y > 0

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        mean = LINKS[link].mean(eta)
        ratio = response.y / mean
        excess = ratio - 1.0 - (response.log_y - eta if link == "log" else np.log(ratio))
        shape = 1.0 / params["dispersion"][..., None]
        log_prob = excess * -shape
        log_prob += shape * (np.log(shape) - 1.0) - scipy.special.gammaln(shape)
        log_prob -= response.log_y

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            stats = {"mass": resp.sum(-1), "deviance": 2.0 * _dot(resp, excess)}
            if link == "log":
                return resp * (ratio - 1.0), resp, stats
            return *_scored(resp, ratio - 1.0, LINKS[link].slope(eta, mean) / mean, 1.0), stats

        return log_prob, slopes

    def dispersion(self, spread: Array) -> Array:
        # Newton on log(shape) - digamma(shape) = spread / 2, from a close series solution.
        half = 0.5 * spread
        series = 12.0 * half / (3.0 - half + np.sqrt((half - 3.0) ** 2 + 24.0 * half))
        dispersion = series
        for _ in range(3):
            shape = 1.0 / dispersion
            error = np.log(shape) - scipy.special.digamma(shape) - half
            dispersion = dispersion - error / (
                shape * (shape * scipy.special.zeta(2.0, shape) - 1.0)
            )
        return np.where(half < 1e-5, series, dispersion)

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.gamma(1.0 / dispersion, scale=mean * dispersion)


@dataclass(frozen=True)
class InverseGaussian(Family):
    """The variance is dispersion * mean^3."""

    name = "inverse_gaussian"
    links = ("log", "inverse_squared", "inverse", "identity")
    support = "numbers above 0"

    def allows(self, y: Array) -> Array:
        return y > 0

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        mean = LINKS[link].mean(eta)
        if LINKS[link].power:
            mean = np.where(mean > 0, mean, np.nan)
        relative = response.y / mean - 1.0
        deviance = relative * relative / response.y
        dispersion = params["dispersion"][..., None]
        log_prob = deviance * (-0.5 / dispersion) - 0.5 * (np.log(dispersion) + LOG_2PI)
        log_prob -= 1.5 * response.log_y

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            stats = {"mass": resp.sum(-1), "deviance": _dot(resp, deviance)}
            return *_scored(resp, relative, LINKS[link].slope(eta, mean) / mean, mean), stats

        return log_prob, slopes

    def first_dispersion(self, y: Array) -> float:
        return float((1.0 / y).mean() - 1.0 / y.mean())

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.invgauss(mean * dispersion, scale=1.0 / dispersion)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """The variance is mean + dispersion * mean^2."""

    name = "negative_binomial"
    links = ("log", "identity", "sqrt")
    support = "whole numbers from 0"
    discrete = True
    can_collapse = False
    # Below this the law is Poisson to rounding error.
    least_dispersion: ClassVar[float] = 1e-6

    def allows(self, y: Array) -> Array:
        return is_count(y)

    def evaluate(
        self, response: Response, eta: Array, link: str, params: Params
    ) -> tuple[Array, Slopes]:
        mean = LINKS[link].mean(eta)
        alpha = params["dispersion"][..., None]
        size = 1.0 / alpha
        # Special functions are costly, and counts take few values.
        values, index = response.distinct
        ways = (
            scipy.special.gammaln(values + size)
            - scipy.special.gammaln(size)
            + values * np.log(alpha)
        )
        excess = alpha * mean
        log_inflation = np.log1p(excess)
        log_prob = (ways - scipy.special.gammaln(values + 1.0)).take(index, axis=-1)
        log_prob += response.y * (eta if link == "log" else np.log(mean))
        log_prob -= (response.y + size) * log_inflation

        def slopes(resp: Array) -> tuple[Array, Array, dict[str, Array]]:
            inflation = 1.0 + excess
            residual = response.y - mean
            score = log_inflation - (
                scipy.special.digamma(values + size) - scipy.special.digamma(size)
            ).take(index, axis=-1)
            score *= size * size
            score += size * residual / inflation
            damped = mean / inflation
            stats = {
                "mass": resp.sum(-1),
                "score": _dot(resp, score),
                "squared_score": _dot(resp, score * score),
                "information": 0.5 * _dot(resp, damped * damped),
            }
            slope = LINKS[link].slope(eta, mean)
            return *_scored(resp, residual, slope, mean * inflation), stats

        return log_prob, slopes

    def first_dispersion(self, y: Array) -> float:
        return 0.3

    def spread(self, params: Params, stats: dict[str, Array]) -> Array:
        # Both curvatures are approximate; the larger gives the safer step.
        step = stats["score"] / np.maximum(stats["information"], stats["squared_score"])
        alpha = params["dispersion"]
        return np.clip(
            alpha + step, np.maximum(0.1 * alpha, self.least_dispersion), 1.0 + 4 * alpha
        )

    def dispersion(self, spread: Array) -> Array:
        return np.clip(spread, self.least_dispersion, 1e6)

    def law(self, mean: Array, dispersion: Any, dof: Any, trials: Any) -> Any:
        return scipy.stats.nbinom(1.0 / dispersion, 1.0 / (1.0 + dispersion * mean))


FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Student, Poisson, Binomial, Gamma, InverseGaussian, NegativeBinomial)
}
