"""The type of each raw column: decided once, then imposed on all later data."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cwmix.errors import InputError
from cwmix.formula.factors import Coded, Level, as_level, check_level_count
from cwmix.formula.wording import listing

_NUMBER_LIKE = re.compile(r"\s*[-+]?[0-9.,]*[0-9][.,]?(?:[eE][-+]?[0-9]+)?\s*")
_MISSING_MARK = re.compile(r"\s*(?:[.?*-]*|n/?a|nan|null|missing)\s*", re.IGNORECASE)
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TEMPORAL = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
_MOST_NUMBER_CODES = 10


@dataclass(frozen=True)
class ColumnType:
    """Numeric, 0/1 (`logical`), or categorical with `levels`."""

    logical: bool = False
    levels: tuple[Level, ...] | None = None

    @property
    def is_number(self) -> bool:
        return self.levels is None and not self.logical


@dataclass(frozen=True)
class RawColumn:
    """A column at full length. Numbers keep their dtype and may be the user's own memory."""

    values: np.ndarray | Coded
    logical: bool = False
    text: bool = False

    @property
    def is_number(self) -> bool:
        return not isinstance(self.values, Coded) and not self.logical

    def gaps(self) -> np.ndarray | None:
        if isinstance(self.values, Coded):
            found = self.values.codes < 0
        elif self.values.dtype.kind == "f":
            found = np.isnan(self.values)
        else:
            return None
        return found if found.any() else None

    def take(self, rows: np.ndarray | None) -> np.ndarray | Coded:
        values = self.values
        if isinstance(values, Coded):
            return values if rows is None else Coded(values.codes[rows], values.levels)
        return np.asarray(values if rows is None else values[rows], dtype=float)


def read_column(series: pd.Series, name: str, *, factor: bool) -> RawColumn:
    """Read a column of training data as what it holds, whatever its dtype."""
    if factor and series.dtype.kind in "iu" and (series.abs() > 2**53).any():
        series = series.astype("category")  # As floats, neighbouring labels would merge.
    if series.dtype.kind in "fiub":
        return RawColumn(_numbers(series, name), logical=series.dtype.kind == "b")
    if isinstance(series.dtype, pd.CategoricalDtype):
        return RawColumn(_coded(series, name))
    if isinstance(series.dtype, pd.ArrowDtype):
        if str(series.dtype).startswith("dictionary"):
            return RawColumn(_coded(series.astype(object).astype("category"), name))
        series = series.astype(object)
    content = pd.api.types.infer_dtype(series, skipna=True)
    if content not in ("string", "boolean", *_NUMERIC):
        # Mixed kinds of gap, such as None and NaT, hide what the rest is.
        content = pd.api.types.infer_dtype(series.dropna().to_numpy())
    if content == "string":
        return RawColumn(_coded(series, name), text=True)
    if content in ("boolean", *_NUMERIC):
        return RawColumn(_numbers(series, name), logical=content == "boolean")
    if content in _TEMPORAL:
        raise InputError(
            f"Column {name!r} holds dates or times ({series.dtype}). Turn it into a number, such "
            'as days since a start, or into a factor with .astype("category").'
        )
    examples = {type(value): value for value in series.dropna().iloc[:10_000]}
    raise InputError(
        f"Column {name!r} holds {content} values, such as {listing(examples.values())}. Make it "
        "all real numbers (pandas.to_numeric) or all text (.astype(str))."
    )


def read_column_as(series: pd.Series, name: str, kind: ColumnType) -> RawColumn:
    """Read a column of new data as the type that it had in training."""
    return RawColumn(_numbers(series, name) if kind.levels is None else _coded(series, name))


def learn_type(raw: RawColumn, rows: np.ndarray | None, name: str, *, factor: bool) -> ColumnType:
    """Decide the type from the rows in use. `factor` says that the user asked for levels."""
    if not isinstance(raw.values, Coded):
        return ColumnType(logical=raw.logical)
    codes = raw.values.codes
    levels = Coded(codes if rows is None else codes[rows], raw.values.levels).observed_levels()
    if raw.text and not factor:
        _check_not_numbers(levels, name)
    check_level_count(len(levels), name)
    return ColumnType(levels=tuple(sorted(levels, key=str) if raw.text else levels))


def _check_not_numbers(levels: list[Level], name: str) -> None:
    sample = [str(level) for level in levels[:1000]]
    others = [text for text in sample if not _NUMBER_LIKE.fullmatch(text[:50])]
    # A few number codes are labels, unless a mark for a missing value is what made them text.
    marked = 0 < len(others) < len(sample) - 2 and all(map(_MISSING_MARK.fullmatch, others))
    if not marked and (len(levels) <= _MOST_NUMBER_CODES or len(others) >= 0.2 * len(sample)):
        return
    advice = "Convert it with pandas.to_numeric"
    if any("," in text for text in sample):
        advice = 'Read the file with decimal="," (or thousands=",")'
    elif odd := [text for text in others if any(map(str.isdigit, text))]:
        advice = f"Rewrite {listing(odd, 3)} as plain numbers"
    elif others:
        advice = f"Read the file with na_values=[{listing(others, 3)}]"
    raise InputError(
        f"Column {name!r} is text, but its {len(levels):,} values look like numbers "
        f'({listing(sample, 3)}). {advice}; if they are labels, use .astype("category").'
    )


def _numbers(series: pd.Series, name: str) -> np.ndarray:
    if series.dtype.kind in "fiub":
        if isinstance(series.dtype, np.dtype):
            return np.asarray(series.values)
        return series.to_numpy(dtype=float, na_value=np.nan)
    values = series.to_numpy(dtype=object)
    present = ~pd.isna(values)
    numbers = np.full(len(values), np.nan)
    try:
        numbers[present] = values[present].astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"Column {name!r} must hold numbers, but doesn't ({error}). Convert it with "
            "pandas.to_numeric."
        ) from None
    return numbers


def _coded(series: pd.Series, name: str) -> Coded:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, distinct = series.array.codes.astype(np.intp), series.dtype.categories
    else:
        codes, distinct = factorize(series, name, sort=False)
    return Coded(codes, tuple(map(as_level, distinct.tolist())))


def factorize(series: pd.Series, name: str, *, sort: bool) -> tuple[np.ndarray, pd.Index]:
    if isinstance(series.dtype, pd.ArrowDtype):
        series = series.astype(object)  # Arrow can't sort its dictionary type.
    try:
        return series.factorize(sort=sort)
    except TypeError as error:
        raise InputError(
            f"The values of column {name!r} can't serve as labels ({error}). Convert them with "
            ".astype(str)."
        ) from None
