"""Any supported table as a pandas frame."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cwmix.errors import InputError
from cwmix.formula.wording import no_column


def as_frame(data: Any) -> pd.DataFrame:
    """Return `data` as a pandas frame with text column names, safe from later changes to it.

    Parameters
    ----------
    data : pandas or polars frame, Arrow table, dict, list of dicts or Series
        A Series indexed by names, or a dict of single values, is one row.

    Examples
    --------
    >>> as_frame({0: [1.5, 2.5], "g": ["a", "b"]}).columns.tolist()
    ['0', 'g']
    """
    frame = _convert(data)
    names = frame.columns.tolist()
    if not all(type(name) is str for name in names):
        frame.columns = pd.Index([str(name) for name in names])
    for position, dtype in enumerate(frame.dtypes):
        # pandas can't select rows from the big-endian columns that FITS files give.
        if isinstance(dtype, np.dtype) and not dtype.isnative:
            frame.isetitem(position, frame.iloc[:, position].astype(dtype.newbyteorder()))
    return frame


def is_dask_frame(data: Any) -> bool:
    """Tell without importing Dask."""
    return type(data).__module__.startswith("dask") and type(data).__name__ == "DataFrame"


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    try:
        found = frame[name]
    except KeyError:
        raise InputError(no_column(name, frame.columns)) from None
    if isinstance(found, pd.DataFrame):
        raise InputError(
            f"The data has {found.shape[1]} columns named {name!r}. Rename or drop all but one."
        )
    return found


def _convert(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        # This copies the values only where pandas would not copy them on a later write.
        return data.set_axis(data.columns, axis=1)
    if isinstance(data, pd.Series):
        # A row taken from a frame is indexed by the columns' names.
        is_column = isinstance(data.name, str) and data.index.inferred_type != "string"
        return _convert(data.to_frame() if is_column else data.to_frame().T)
    if isinstance(data, str | os.PathLike):
        raise InputError(
            "data must be a table, not a path. Read it first, as with pandas.read_csv."
        )
    if is_dask_frame(data):
        raise InputError(
            "This needs its rows in memory, but got a Dask DataFrame. Pass some of them, such as "
            "data.sample(frac=0.01).compute()."
        )
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "pyarrow" and kind in ("Table", "RecordBatch"):
        return data.to_pandas()
    if library == "polars" and kind in ("DataFrame", "LazyFrame"):
        return pd.DataFrame({s.name: _from_polars(s) for s in data.lazy().collect()}, copy=False)
    if isinstance(data, Mapping):
        one_row = data and not any(pd.api.types.is_list_like(value) for value in data.values())
        return _construct([dict(data)] if one_row else dict(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _construct(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return _construct(data)
    raise InputError(
        "data must have named columns (a pandas or polars frame, an Arrow table or a dict), but "
        f"it is a {library}.{kind}. Try pandas.DataFrame(data, columns=[...])."
    )


def _construct(data: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"data can't be read as a table ({error}). Give one-dimensional columns of one length."
        ) from None


def _from_polars(series: Any) -> Any:
    # Column by column, because polars' own to_pandas() needs pyarrow.
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(series.to_numpy(), categories=series.dtype.categories.to_list())
    if kind == "Categorical":
        return pd.Categorical(series.to_numpy())
    if series.dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object)
    return series.to_numpy()
