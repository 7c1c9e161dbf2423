"""Design matrices against R's, frozen by model_matrix.R."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cwmix.formula import Design
from tests.formula.helpers import learn

FROZEN = json.loads(Path(__file__).with_name("model_matrix.json").read_text())
TRAIN, NEW = pd.DataFrame(FROZEN["train"]), pd.DataFrame(FROZEN["new"])


@pytest.mark.parametrize("formula", FROZEN["matrices"])
def test_training_and_new_rows_equal_r(formula):
    expected = np.array(FROZEN["matrices"][formula])
    design, table = learn(TRAIN, formula)
    assert_allclose(table.predictors, expected[:, : len(TRAIN)], rtol=1e-8, atol=1e-9)
    assert table.predictors.flags.c_contiguous
    assert len(set(design.terms)) == len(expected)
    loaded = Design.from_dict(json.loads(json.dumps(design.to_dict(), allow_nan=False)))
    for copy in (design, loaded, pickle.loads(pickle.dumps(design))):
        assert copy.terms == design.terms
        assert_allclose(copy.build(NEW).predictors, expected[:, len(TRAIN) :], rtol=1e-8, atol=1e-9)
        assert_allclose(copy.build(TRAIN[2:3]).predictors, expected[:, 2:3], rtol=1e-8, atol=1e-9)
        assert copy.build(NEW[:0]).predictors.shape == (len(expected), 0)


def test_interaction_without_main_effects_spans_the_cells_at_full_rank():
    matrix = learn(TRAIN, "y ~ g:h")[1].predictors
    cells = pd.get_dummies(TRAIN.g + TRAIN.h).to_numpy(float).T
    assert len(matrix) == np.linalg.matrix_rank(np.vstack([matrix, cells])) == 6


def test_slopes_by_level_are_all_kept_after_another_interaction():
    # R leaves out x:h[u] here, as if x:t held the main effect of x.
    assert learn(TRAIN, "y ~ x:t + x:h")[0].terms == ("Intercept", "x:t", "x:h[u]", "x:h[v]")
