"""Settings for every test: repeatable property tests, and plots without a screen."""

import os
import sys

import pytest
from hypothesis import settings

# Through the environment, so that tests without plots never pay for importing matplotlib.
os.environ["MPLBACKEND"] = "Agg"

settings.register_profile("cwmix", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("cwmix")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
