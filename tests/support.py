"""Data that several test files share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

REPOSITORY = Path(__file__).resolve().parents[1]

SEASON_MONTHS = {
    "early and late summer": [6, 9],
    "spring and October": [3, 4, 5, 10],
    "high summer": [7, 8],
    "winter": [11, 12, 1, 2],
}


def published_folder():
    """The folder of tables that can't be bundled. Skips the test where there is none."""
    folder = Path(os.environ.get("CWMIX_DATA") or REPOSITORY.parent / "shared/data/published")
    if not folder.is_dir():
        pytest.skip("set CWMIX_DATA to a folder with the published tables")
    return folder


def published(name):
    """A published table. Skips the test where it is absent."""
    path = published_folder() / f"{name}.csv"
    if not path.is_file():
        pytest.skip(f"set CWMIX_DATA to a folder with {path.name}")
    return pd.read_csv(path)


def q(n):
    """n evenly spaced standard normal quantiles: a normal sample without randomness."""
    return ndtri((np.arange(n) + 0.5) / n)


def seasons(tourism):
    """The season of each row of the tourism table, as slides 22 and 37 group the months."""
    season_of = {month: name for name, months in SEASON_MONTHS.items() for month in months}
    return tourism["month"].map(season_of).rename("season")
