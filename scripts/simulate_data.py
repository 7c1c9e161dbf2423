"""Write the simulated data sets: python scripts/simulate_data.py [folder, by default data/].

Slide numbers refer to Ingrassia (2016), "Recent results in model-based clustering via the
cluster-weighted approach".
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

SEED = 2016

# Moments of the published table by gender: rows; means and standard deviations of height, weight
# and father's height; correlations of the first with the second and third, and of those two.
STUDENTS = {
    "F": (151, [161.7, 65.8, 175.6], [5.29, 7.25, 5.82], [0.57, 0.67, 0.32]),
    "M": (119, [177.5, 76.3, 174.1], [5.26, 7.15, 6.03], [0.55, 0.77, 0.43]),
}

# The same moments of overnights, arrivals and attendance, by the months of each season.
TOURISM = {
    (6, 9): ([37.80, 8.95, 2.91], [4.371, 1.129, 0.394], [0.96, 0.52, 0.66]),
    (3, 4, 5, 10): ([20.16, 6.73, 3.36], [3.809, 1.249, 0.792], [0.97, 0.70, 0.80]),
    (7, 8): ([67.30, 11.52, 3.09], [8.249, 1.446, 0.443], [0.78, 0.90, 0.80]),
    (11, 12, 1, 2): ([12.67, 4.08, 1.37], [1.963, 0.548, 0.302], [0.74, 0.09, 0.67]),
}

# Slide 5: rows, mean and standard deviation.
WEIGHTS = {"F": (1680, 56.8, 6.8), "M": (1079, 73.7, 9.8)}

# The slides give no parameters for the next three, so these are chosen to fill the slides' axes.
# Each group: rows; mean and standard deviation of x; intercept, slope and residual deviation.
STARS = [(20, 0.0005, 0.00015, -4.35, -700.0, 0.11), (13, 0.0012, 0.0002, -4.75, -300.0, 0.06)]
SIMDATA1 = [(150, 7.0, 2.2, 2.0, 1.6, 1.5), (150, 8.0, 0.6, 8.0, 1.2, 1.8)]
SIMDATA2 = [(150, 4.0, 1.0, 2.0, 2.0, 1.5), (150, 8.5, 1.5, 4.0, 1.5, 2.0)]


def draw_normal(rng, rows, means, deviations, correlations):
    correlation = np.eye(len(means))
    upper = np.triu_indices(len(means), 1)
    correlation[upper] = correlation.T[upper] = correlations
    # A Cholesky factor is unique, so every linear algebra library gives the same draws.
    factor = np.linalg.cholesky(correlation)
    return means + rng.standard_normal((rows, len(means))) @ factor.T * deviations


def shuffled(rng, groups):
    table = pd.concat(groups)
    return table.iloc[rng.permutation(len(table))]


def students(rng):
    groups = []
    for gender, moments in STUDENTS.items():
        draws = draw_normal(rng, *moments).round().astype(int)
        group = pd.DataFrame(draws, columns=["height", "weight", "father_height"])
        group.insert(0, "gender", gender)
        groups.append(group)
    return shuffled(rng, groups)


def tourism(rng):
    seasons = []
    for months, moments in TOURISM.items():
        dates = pd.MultiIndex.from_product([range(1996, 2011), months], names=["year", "month"])
        draws = draw_normal(rng, len(dates), *moments).round(3)
        seasons.append(pd.DataFrame(draws, dates, ["overnights", "arrivals", "attendance"]))
    return pd.concat(seasons).sort_index().reset_index()


def weights(rng):
    groups = [
        pd.DataFrame({"gender": gender, "weight": rng.normal(mean, deviation, rows).round(1)})
        for gender, (rows, mean, deviation) in WEIGHTS.items()
    ]
    return shuffled(rng, groups)


def lines(rng, parameters):
    """Draw from a Gaussian cluster-weighted model with one covariate."""
    groups = []
    for group, (rows, mean, deviation, intercept, slope, noise) in enumerate(parameters, start=1):
        x = rng.normal(mean, deviation, rows)
        y = rng.normal(intercept + slope * x, noise)
        groups.append(pd.DataFrame({"x": x, "y": y, "group": group}))
    return shuffled(rng, groups)


def stars(rng):
    table = lines(rng, STARS).round({"x": 6, "y": 3})
    return table.rename(columns={"x": "inverse_gravity", "y": "log_rhk"})


SIMULATORS = {
    "students_sim": students,
    "tourism_sim": tourism,
    "stars_sim": stars,
    "weights_sim": weights,
    "simdata1": lambda rng: lines(rng, SIMDATA1).round(3),
    "simdata2": lambda rng: lines(rng, SIMDATA2).round(3),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the simulated data sets.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "data")
    folder = parser.parse_args().folder
    for stream, (name, simulate) in enumerate(SIMULATORS.items()):
        # RandomState's draws are frozen across NumPy's versions; Generator's are not.
        table = simulate(np.random.RandomState([SEED, stream]))
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")
