import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cwmix.errors import InputError
from cwmix.formula import as_frame
from tests.formula.helpers import learn, refusal, slopes, with_gaps


def test_small_integers_do_not_overflow(df):
    data = df.assign(a=(df.n + 60).astype("int8"), b=(df.id * 5000).astype("int32"))
    assert_array_equal(slopes(data, "y ~ I(a**2) + I(b^2)"), [(df.n + 60) ** 2, df.id**2 * 25e6])


@pytest.mark.parametrize(
    "dtype",
    [object, "string", "category", pd.ArrowDtype(pa.string())]
    + [pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))],
)
def test_digit_codes_in_any_text_type_are_levels(df, dtype):
    codes = pd.Series([None, *df.id[1:].astype(str)], dtype=object).astype(dtype)
    design, table = learn(df.assign(c=codes), "y ~ c | c")
    assert design.levels("c") == ("10", "20", "30", "40")
    assert_array_equal(table.predictors[1:], [df.id[1:] == level for level in (20, 30, 40)])
    assert_array_equal(table.group_labels[table.groups], df.id[1:].astype(str))


@pytest.mark.parametrize(
    "convert",
    [lambda s, t=t: s.astype(t) for t in (object, "Int64", "Float64", "float32", "int64[pyarrow]")]
    + [lambda s: s.map(Decimal), lambda s: s.astype(pd.SparseDtype(float))],
)
def test_numbers_in_any_type_are_one_float_column(df, convert):
    table = learn(df.assign(v=convert(df.n).mask(df.index == 0)), "y ~ v")[1]
    assert table.predictors.dtype == float
    assert_array_equal(table.predictors[1:], [df.n[1:]])


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_bool_is_zero_or_one_and_its_density_is_categorical(df, dtype):
    data = df.assign(t=(df.x > 0).astype(dtype))
    design, table = learn(data, "y ~ t + I(t + t):z", default_variables=True)
    assert_array_equal(table.predictors[1:], [df.x > 0, 2 * (df.x > 0) * df.z])
    assert [v.levels for v in design.variables] == [(False, True), None]
    assert_array_equal(table.variables["t"], df.x > 0)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([f"{i},5" for i in range(40)], 'decimal=","'),
        ([*map(str, range(39)), "?"], "na_values=['?']"),
        ([1, "1", "a", 2] * 10, "all text"),
        (pd.date_range("2020-01-01", periods=40), "dates"),
        (pd.to_timedelta(range(40), unit="D"), "dates"),
        ([datetime.date(2020, 1, 1 + i % 3) for i in range(40)], "dates"),
        (np.arange(40) * 1j, "complex"),
        ([[i] for i in range(40)], "real numbers"),
        (["a"] * 40, "only level"),
        ([f"row {i}" for i in range(40)], "id column"),
    ],
)
def test_unusable_columns_are_named(df, values, words):
    for options in ({"regression": "y ~ v"}, {"variables": "~ v"}):
        message = refusal(df.assign(v=values), **options)
        assert words in message and "'v'" in message


def test_number_like_labels_can_be_asked_for(df):
    data = df.assign(v=[str(i % 12) for i in range(40)], big=2**60 + df.id // 10)
    assert len(slopes(data, "y ~ factor(v)")) == 11
    assert len(slopes(data.astype({"v": "category"}), "y ~ v")) == 11
    assert_array_equal(slopes(data, "y ~ factor(big)"), slopes(data, "y ~ factor(id)"))


def test_levels_keep_their_order_and_unused_ones_go(df):
    data = df.assign(g=pd.Categorical(df.g, ["unused", "c", "b", "a"]))
    assert learn(data, "y ~ g")[0].terms == ("Intercept", "g[T.b]", "g[T.a]")
    emptied = data.assign(y=df.y.mask(df.g == "c"))
    assert learn(emptied, "y ~ g")[0].terms == ("Intercept", "g[T.a]")


def test_new_data_takes_the_training_types(df):
    design, _ = learn(df.astype({"id": "category"}), "y ~ x + id + g", concomitant="~ g")
    saved = design.to_dict()
    for row in (
        {"x": "1.5", "id": 30, "g": "c"},
        pd.Series({"x": 1.5, "id": 30.0, "g": "c"}),
        pl.DataFrame({"x": [1.5], "id": [30], "g": ["c"]}),
    ):
        table = design.build(as_frame(row), response=False)
        assert table.predictors[:, 0].tolist() == [1, 1.5, 0, 1, 0, 0, 1]
        assert table.concomitant[:, 0].tolist() == [1, 0, 1]
    wrong = {"'d'": {"g": "d"}, "'30'": {"id": "30"}, "'x' must hold numbers": {"x": "high"}}
    for words, change in wrong.items():
        with pytest.raises(InputError, match=words):
            design.build(df.assign(**change))
    with pytest.raises(InputError, match="no column 'y'"):
        design.build(df.drop(columns="y"))
    assert design.to_dict() == saved


def test_unseen_level_of_a_numeric_factor(df):
    with pytest.raises(InputError, match="'id' has the value 50"):
        learn(df, "y ~ factor(id)")[0].build(df.assign(id=50))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d.astype({"g": "string"}), nan_to_null=False).lazy(),
        lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
        lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"])}),
        pa.Table.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: d.to_dict("records"),
        lambda d: d.to_records(index=False),
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_other_tables_equal_pandas(df, convert):
    data = with_gaps(df.assign(t=df.z > 3), x=[1], g=[2])
    design, table = learn(convert(data), "y ~ x + g + t | id")
    assert design.terms == ("Intercept", "x", "g[T.b]", "g[T.c]", "t")
    kept = data.dropna()
    assert_allclose(table.predictors[1:], [kept.x, kept.g == "b", kept.g == "c", kept.t])


@pytest.mark.parametrize("data", [None, "file.csv", np.ones((3, 2)), {"a": [1], "b": [1, 2]}])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InputError, match="data"):
        as_frame(data)


def test_sorted_partitions_equal_the_whole(df):
    data = df.assign(c=df.id.astype(str)).sort_values("c")
    design, table = learn(data, "y ~ scale(x) + c")
    parts = [data[a:b].astype({"c": "string"}) for a, b in ((0, 10), (10, 10), (10, 40))]
    assert_allclose(np.hstack([design.build(p).predictors for p in parts]), table.predictors)


def test_the_users_frame_is_neither_changed_nor_aliased(df):
    data = df.rename(columns={"n": 7})
    before = data.copy()
    table = learn(data, "y ~ x + offset(z)", variables="~ x + I(z)", columns=("z",))[1]
    pd.testing.assert_frame_equal(data, before)
    arrays = [table.response, table.offset, *table.variables.values(), table.columns["z"]]
    assert not any(np.shares_memory(a, data[name].to_numpy()) for a in arrays for name in "xyz")
