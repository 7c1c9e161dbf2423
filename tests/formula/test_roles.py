"""Modelled variables, shared terms and saved designs."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cwmix.errors import InputError
from cwmix.formula import Design, Variable
from tests.formula.helpers import learn, refusal


def test_default_variables_are_the_raw_predictors(df):
    formula = "y ~ z + x + I(x^2) + g + factor(id) + offset(log(n))"
    design, table = learn(df, formula, default_variables=True)
    assert design.variables == (
        Variable("z", None, ("z",)),
        Variable("x", None, ("x",)),
        Variable("g", ("a", "b", "c"), ("g",)),
        Variable("id", (10, 20, 30, 40), ("id",)),
    )
    assert (design.linear, design.offset_columns) == ({"z": 1}, ("n",))
    assert (design.levels("id"), design.levels("x")) == ((10, 20, 30, 40), None)
    assert_array_equal(table.variables["id"], df.id // 10 - 1)
    assert_array_equal(table.variables["x"], df.x)


def test_forced_categorical_leaves_the_regression_alone(df):
    design, table = learn(df, "y ~ id", default_variables=True, categorical=("id",))
    assert design.variables[0].levels == (10, 20, 30, 40)
    assert_array_equal([table.predictors[1], table.variables["id"]], [df.id, df.id // 10 - 1])


def test_variables_without_a_regression(df):
    design, table = learn(df, variables="~ . - z + log(z) | id", concomitant="~ g", reserved=("n",))
    assert list(table.variables) == ["y", "x", "log(z)"]
    assert (design.terms, design.response, table.predictors) == ((), (), None)
    assert_allclose(table.variables["log(z)"], np.log(df.z))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variables": "~ x:z"}, "no interaction"),
        ({"variables": "~ poly(x, 2)"}, "single one"),
        ({"variables": "y ~ x"}, "takes nothing"),
        ({"variables": "~ 1"}, "no variable"),
        ({"variables": "~ x", "categorical": ("z",)}, "'z'"),
        ({"regression": "y ~ x", "variables": "~ x + y"}, "also appears in covariates"),
        ({"regression": "y ~ x", "concomitant": "~ y"}, "also appears in concomitant"),
        ({"regression": "y ~ x", "concomitant": "~ offset(z)"}, "no offset"),
        ({"regression": "y ~ x", "shared": "typo"}, "'typo'"),
        ({"regression": "y ~ g", "shared": ("g[T.d]",)}, "'g[T.d]'"),
        ({"regression": "y ~ x", "columns": ("typo",)}, "'typo'"),
    ],
)
def test_misused_roles(df, options, words):
    assert words in refusal(df, **options)


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        ("~ x", ["x"]),
        ("g + x", ["x", "g[T.b]", "g[T.c]"]),
        (("Intercept", "np.log( z )"), ["Intercept", "log(z)"]),
        ("~ 1 + log(z):x", ["Intercept", "x:log(z)"]),
        (("g[T.c]",), ["g[T.c]"]),
        ("n", ["n"]),
        ("~ .", ["x", "g[T.b]", "g[T.c]", "log(z)", "x:log(z)"]),
    ],
)
def test_shared_terms(df, shared, expected):
    design, _ = learn(df, "y ~ x + g + log(z) + x:log(z)", shared=shared)
    assert [design.terms[j] for j in design.shared] == expected
    assert Design.from_dict(design.to_dict()).shared == design.shared


def test_saved_design_keeps_its_dot_its_intervals_and_no_rows(df):
    data = df.assign(band=pd.cut(df.z, 3))
    design, table = learn(data, "y ~ 0 + . - z - n | id", default_variables=True)
    loaded = Design.from_dict(design.to_dict())
    assert (loaded.request, loaded.variables) == (design.request, design.variables)
    assert_array_equal(loaded.build(data.assign(extra=1)).predictors, table.predictors)
    larger = learn(pd.concat([data] * 50), design.request.regression, default_variables=True)[0]
    assert len(pickle.dumps(larger)) < len(pickle.dumps(design)) + 500


def test_damaged_designs_are_refused(df, tmp_path):
    saved = learn(df, "y ~ poly(x, 2) + bs(z) + factor(id) + g")[0].to_dict()
    poly, spline, factor = saved["state"]
    marker = tmp_path / "marker"
    edits = [
        lambda d: d["request"].update(regression=f"y ~ open({str(marker)!r}, 'w')"),
        lambda d: d["request"].update(unknown=1),
        lambda d: d.pop("schema"),
        lambda d: d.update(names=3),
        lambda d: d["schema"]["g"].update(levels=[["a"]]),
        lambda d: d["state"].pop(poly),
        lambda d: d["state"][poly].update(alpha=[]),
        lambda d: d["state"][poly].update(center=float("nan")),
        lambda d: d["state"][spline].update(degree=10**9),
        lambda d: d["state"][factor].update(contrast="other"),
    ]
    for edit in edits:
        content = copy.deepcopy(saved)
        edit(content)
        with pytest.raises(InputError, match="damaged"):
            Design.from_dict(content)
    assert not marker.exists()
