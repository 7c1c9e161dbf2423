import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cwmix.formula import dependent_columns
from tests.formula.helpers import learn, refusal, slopes, with_gaps


def test_constant_and_collinear_columns_are_named(df):
    data = df.assign(seven=7, x2=2 * df.x, h=np.where(df.g == "a", "u", "v"))
    assert "'seven' is constant" in refusal(data, "y ~ x + seven")
    assert "'x2' is collinear with 'x'." in refusal(data, "y ~ x + z + x2")
    assert "'x2' is collinear with 'x'." in refusal(data, "y ~ 0 + x + x2")
    assert "'h[T.v]' is collinear with 'g[T.b]', 'g[T.c]'" in refusal(data, "y ~ g + h")
    assert "concomitant" in refusal(data, "y ~ x", concomitant="~ x + x2")
    assert "response 'seven' is constant" in refusal(data, "seven ~ x")
    assert "same outcome" in refusal(data, "cbind(seven - 7, n) ~ x")
    assert "variable 'seven' is constant" in refusal(data, variables="~ x + seven")
    assert "4 coefficients" in refusal(data[:3], "y ~ x + z + n")


def test_without_an_intercept_one_constant_is_allowed(df):
    data = df.assign(seven=7, shifted=df.x + 1)
    assert len(learn(data, "y ~ 0 + x + seven")[0].terms) == 2
    assert len(learn(data, "y ~ 0 + x + shifted")[0].terms) == 2
    assert "no effect" in refusal(data, "y ~ 0 + g + seven")


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-200, 0), (1e200, 0), (1, 1e11)])
def test_units_decide_nothing(df, scale, shift):
    data = df.assign(x=df.x * scale + shift, z=df.z * 1e-9)
    assert len(learn(data, "y ~ x + z")[0].terms) == 3
    assert len(learn(data, "y ~ 0 + g + x")[0].terms) == 4
    assert_allclose(slopes(data, "y ~ poly(x, 3)"), slopes(df, "y ~ poly(x, 3)"), atol=1e-4)
    assert "'w' is collinear with 'x'" in refusal(data.assign(w=data.x * 0.3), "y ~ x + z + w")
    assert "'w' is collinear with 'x'" in refusal(data.assign(w=df.x), "y ~ x + z + w")


def test_many_rows_with_a_rare_level():
    y, x, z = np.random.default_rng(0).normal(size=(3, 20_000))
    data = pd.DataFrame({"y": y, "x": x, "z": z, "rare": np.arange(20_000) == 1, "w": x - z})
    assert len(learn(data, "y ~ x + rare")[0].terms) == 3
    assert "'w' is collinear with 'x', 'z'" in refusal(data, "y ~ .")


def test_gaps_neither_hide_nor_invent_a_relation(df):
    options = {"default_variables": True, "missing": "em"}
    data = with_gaps(df.assign(w=2 * df.x), x=[0, 1], w=[2])
    assert "'w' is collinear" in refusal(data, "y ~ x + w", **options)
    hidden = df.assign(x=df.x.mask(df.g == "c"))
    assert learn(hidden, "y ~ x + g", **options)[1].keep.all()
    disjoint = with_gaps(df, x=range(20), z=range(20, 40))
    assert learn(disjoint, "y ~ x + z", **options)[1].keep.all()


def test_dependent_columns(df):
    matrix = np.array([df.x, df.y, df.z, 1 + df.x - df.z, df.n * 0])
    assert dependent_columns(matrix, "abcde") == ["a", "c", "d", "e"]
    assert dependent_columns(matrix[:3], "abc") == []
