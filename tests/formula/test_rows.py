import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cwmix.errors import InputError
from tests.formula.helpers import learn, refusal, with_gaps


def test_one_mask_by_position_for_all_formulas(df):
    data = with_gaps(df, y=[0], x=[1], z=[2], g=[3], id=[4], n=[5]).set_axis([0, 1] * 20)
    _, table = learn(data, "y ~ scale(x) + I(x > 0) + g | id", concomitant="~ z", columns=("n",))
    kept = df[6:]
    assert (table.n_missing, table.keep.tolist()) == (6, [False] * 6 + [True] * 34)
    assert_allclose(table.predictors[1], (kept.x - kept.x.mean()) / kept.x.std())
    assert_array_equal(table.concomitant[1], kept.z)
    assert_array_equal(table.columns["n"], kept.n)


def test_gaps_in_unused_columns_cost_no_rows(df):
    assert learn(with_gaps(df, z=[0]), "y ~ . - z")[1].keep.all()


def test_raise_and_no_rows(df):
    assert "2 in column 'x'" in refusal(with_gaps(df, x=[0, 1]), "y ~ x", missing="raise")
    assert "40 in column 'x'" in refusal(df.assign(x=None), "y ~ x")
    assert "empty" in refusal(df[:0], "y ~ x")
    assert "weights are 0" in refusal(df, "y ~ x", weights=np.zeros(40))
    assert "'omit'" in refusal(df, "y ~ x", missing="omit")


@pytest.mark.parametrize("term", ["log(x)", "log(id - 10)", "v", "scale(v)", "factor(log(x))"])
def test_terms_that_are_not_finite_are_named(df, term):
    message = refusal(df.assign(v=df.x.mask(df.index == 3, np.inf)), f"y ~ {term}")
    assert "infinite" in message
    assert message.split("'")[1] in term


def test_frequency_weights_equal_repeated_rows(df):
    weights = np.resize([2, 0, 1, 5, 3], 40)
    formula = "scale(y) ~ poly(x, 3) + bs(z, df=5) + ns(n, 3) + I(id > median(id))"
    table = learn(df, formula, weights)[1]
    repeated = learn(df.loc[df.index.repeat(weights)], formula)[1]
    counts = weights[table.keep]
    assert_allclose(table.predictors.repeat(counts, axis=1), repeated.predictors, atol=1e-12)
    assert_allclose(table.response.repeat(counts, axis=1), repeated.response)


def test_zero_weight_is_absent_and_nan_weight_is_missing(df):
    weights = np.where(df.g == "c", 0, 1 / 40)
    weights[0] = np.nan
    design, table = learn(with_gaps(df, x=[2]), "y ~ scale(x) + g", weights)
    assert (design.levels("g"), table.n_missing) == (("a", "b"), 1)
    assert_allclose(table.predictors[1].std(ddof=1), 1)


def test_groups_follow_sorted_ids_and_new_rows_without_one_stand_alone(df):
    design, table = learn(df, "y ~ x | id")
    assert table.group_labels.tolist() == [10, 20, 30, 40]
    assert_array_equal(table.groups, df.id // 10 - 1)
    new = design.build(df[:4].assign(id=["q", None, "p", None]))
    assert (new.groups.tolist(), len(new.group_labels)) == ([1, 2, 0, 3], 4)
    assert design.build(df.drop(columns="id")).groups is None


def test_em_lets_gaps_through_and_drops_empty_rows(df):
    data = with_gaps(df, y=[0, 1], x=[0, 2], z=[0, 3], g=[0, 4])
    _, table = learn(data, "y ~ x", variables="~ x + scale(z) + g", missing="em")
    kept = data[1:]
    assert table.n_missing == 1
    assert_array_equal(table.response, [kept.y])
    assert_array_equal(table.predictors[1], kept.x)
    assert_allclose(table.variables["scale(z)"], (kept.z - kept.z.mean()) / kept.z.std())
    assert_array_equal(table.variables["g"], kept.g.map({"a": 0, "b": 1, "c": 2}))


@pytest.mark.parametrize(
    ("name", "formula", "options", "words"),
    [
        ("g", "y ~ g", {}, "categorical regressor"),
        ("id", "y ~ id", {"categorical": ("id",)}, "categorical regressor"),
        ("z", "y ~ z + log(z)", {}, "transform"),
        ("z", "y ~ z * x", {}, "interaction"),
        ("z", "y ~ x + offset(z)", {}, "offset"),
        ("z", "y ~ z", {"default_variables": False}, "no density"),
        ("z", "y ~ x", {"concomitant": "~ z"}, "concomitant"),
        ("z", "y ~ x", {"columns": ("z",)}, "custom part"),
        ("id", "y ~ x | id", {}, "group id"),
    ],
)
def test_em_says_where_it_has_no_closed_form(df, name, formula, options, words):
    options = {"default_variables": True, "missing": "em"} | options
    message = refusal(with_gaps(df, **{name: [1]}), formula, **options)
    assert words in message and f"Column {name!r}" in message and "dropna" in message


def test_new_rows_with_gaps(df):
    design, _ = learn(df, "y ~ x + ns(z, 2) + poly(n, 2) + bs(id)", default_variables=True)
    new = with_gaps(df[:4], y=[0], x=[1], z=[2])
    assert design.build(new).keep.tolist() == [False, False, False, True]
    assert design.build(new, response=False).keep.tolist() == [True, False, False, True]
    assert design.build(new, gaps=True).keep.tolist() == [True, True, False, True]
    table = design.build(new.drop(columns="y"), response=False, regression=False, gaps=True)
    assert table.keep.all() and table.predictors is None and table.response is None
    assert_array_equal(table.variables["z"], new.z)
    nothing = design.build(pd.DataFrame(dict.fromkeys(df, [None])))
    assert (nothing.predictors.shape, nothing.n_missing) == ((9, 0), 1)


def test_an_undefined_value_is_named_by_its_row():
    frame = pd.DataFrame({"y": [np.nan, 1, 2, 3], "x": [1, 2, 0, 4]}, list("abcd"))
    with pytest.raises(InputError, match=r"x is 0 \(row c\)"):
        learn(frame, "y ~ log(x)")
