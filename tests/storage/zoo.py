"""One small fit of each kind, shared by the tests of summaries and of saved models."""

from functools import cache

import numpy as np
import pandas as pd

from cwmix import Factor, Ultrametric, cwm, fmd, fmr

WIDE = [f"v{j}" for j in range(30)]


@cache
def simulated(n=240, seed=0):
    """Two clear clusters, with a column for every kind of response and variable."""
    rng = np.random.default_rng(seed)
    side = np.arange(n) // 4 % 2
    x, w = rng.normal(3 * side, 1), rng.normal(side, 1)
    mean = np.exp(0.2 + 1.5 * side + 0.2 * w)
    wins = rng.binomial(8, 0.2 + 0.55 * side)
    frame = pd.DataFrame(
        {
            "x": x,
            "w": w,
            "y": 1 + 6 * side + (0.5 - side) * x + rng.normal(0, 0.5, n),
            "count": rng.poisson(mean),
            "spread": rng.negative_binomial(4, 4 / (4 + 3 * mean)),
            "cost": rng.gamma(12, mean / 12),
            "exposure": rng.uniform(0.5, 2, n),
            "wins": wins,
            "losses": 8 - wins,
            "colour": np.array(["red", "green", "blue"])[rng.binomial(2, 0.2 + 0.6 * side)],
            "grade": rng.binomial(2, 0.3 + 0.4 * side) * 10,
            "flag": rng.random(n) < 0.3 + 0.4 * side,
            "id": [f"person-{i // 4}" for i in range(n)],
            "times": rng.integers(1, 4, n),
            "label": np.where(np.arange(n) < 24, np.array(["low", "high"])[side], None),
        }
    )
    factors = rng.normal(size=(n, 2))[:, np.arange(30) // 2 % 2]
    wide = 4 * side[:, None] + factors + rng.normal(0, 0.6, (n, 30))
    frame = frame.join(pd.DataFrame(wide, columns=WIDE))
    return frame.assign(gappy=frame["x"].mask(np.arange(n) % 11 == 0)).round(4)


FOUR = "~ v0 + v1 + v2 + v3"
GIVEN = {"first": ["v0", "v1"], 2: ["v2", "v3"]}
CALLS = {
    "cwm": (cwm, "y ~ x + colour", {}),
    "joint": (cwm, "y ~ x + w", {}),
    "t": (cwm, "y ~ x", {"model": "tt-VV"}),
    "common_density": (cwm, "y ~ x", {"model": "NN-EV"}),
    "common_line": (cwm, "y ~ x", {"model": "NN-VE"}),
    "concomitant": (fmr, "y ~ x", {"concomitant": "~ w"}),
    "shared": (fmr, "y ~ poly(x, 2) + w", {"shared": "w", "variance": "equal"}),
    "poisson": (fmr, "count ~ w + offset(log(exposure)) | id", {"family": "poisson"}),
    "binomial": (fmr, "cbind(wins, losses) ~ w", {"family": "binomial", "link": "probit"}),
    "gamma": (fmr, "cost ~ w", {"family": "gamma"}),
    "inverse_gaussian": (fmr, "cost ~ w", {"family": "inverse_gaussian"}),
    "negative_binomial": (fmr, "spread ~ w", {"family": "negative_binomial"}),
    "counts": (fmd, "~ count + wins", {"density": {"count": "poisson", "wins": ("binomial", 8)}}),
    "classes": (fmd, "~ colour + grade + flag", {"density": {"grade": "categorical"}}),
    "eigen": (fmd, FOUR, {"covariance": "VVE"}),
    "trimmed": (cwm, "y ~ x + w", {"trim": 0.05}),
    "two_step": (fmr, "y ~ x", {"trim": 0.05, "trim_x": 0.1}),
    "factor": (fmd, FOUR, {"covariance": Factor(1, "UCU")}),
    "common_factors": (fmd, FOUR, {"covariance": Factor(2, "common")}),
    "low_rank": (fmd, "~ " + " + ".join(WIDE), {"covariance": Factor(2, "CCC"), "density": "t"}),
    "ultrametric": (fmd, FOUR, {"covariance": Ultrametric(2, "EEEE")}),
    "given_groups": (fmd, FOUR, {"covariance": Ultrametric(GIVEN, "EFFF")}),
    "gaps": (cwm, "y ~ gappy", {"missing": "em"}),
    "known": (cwm, "y ~ gappy", {"known": "label", "weights": "times"}),
    "one": (cwm, "y ~ x", {"k": 1}),
    "selection": (fmd, "~ x + w", {"k": [1, 2, 200], "covariance": ["EII", "EEI", "EEE"]}),
}


def call(name, data, **more):
    function, formula, options = CALLS[name]
    return function(formula, data, **{"k": 2, "n_init": 3, **options, **more})


@cache
def fitted(name):
    return call(name, simulated())
