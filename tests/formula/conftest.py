import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def df():
    """Forty simulated rows."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=40),
            "x": rng.normal(size=40),
            "z": rng.uniform(1, 5, 40),
            "n": rng.integers(5, 60, 40),
            "g": np.resize(["b", "a", "c"], 40),
            "id": np.resize([30, 10, 20, 40], 40),
        }
    )
