"""Categorical values: their levels, their codes and their contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import HelmertContrasts, PolyContrasts, SumContrasts

from cwmix.errors import InputError
from cwmix.formula.wording import listing
from cwmix.limits import MAX_FACTOR_LEVELS

Level = str | int | float | bool

CONTRAST_NAMES = {
    spelling: name
    for name in ("treatment", "sum", "helmert", "poly")
    for spelling in (name.title(), f"contr.{name}")
}
_CODINGS = {
    "sum": (SumContrasts, "S."),
    "helmert": (HelmertContrasts, "H."),
    "poly": (PolyContrasts, ""),
}


@dataclass(frozen=True)
class Coded:
    """A categorical variable: positions in `levels`, with -1 for a gap."""

    codes: np.ndarray
    levels: tuple[Level, ...]
    contrast: str = "treatment"

    @classmethod
    def each_once(cls, levels: Sequence[Level], contrast: str = "treatment") -> "Coded":
        return cls(np.arange(len(levels)), tuple(levels), contrast)

    def as_float(self) -> np.ndarray:
        return np.where(self.codes < 0, np.nan, self.codes)

    def observed_levels(self) -> list[Level]:
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        return [self.levels[code] for code in np.flatnonzero(counts)]

    def recode(self, levels: Sequence[Level], name: str, contrast: str = "treatment") -> "Coded":
        """Return the same values as positions in `levels`, which must hold them all."""
        position = {level: code for code, level in enumerate(levels)}
        lookup = np.array([position.get(level, -1) for level in self.levels] + [-1])
        if (lookup[:-1] < 0).any():
            unseen = [level for level in self.observed_levels() if level not in position]
            if unseen:
                raise InputError(
                    f"{name!r} has the value {listing(unseen)}, which is not among the model's "
                    f"levels ({listing(levels)}). Recode or drop those rows."
                )
        return Coded(lookup[self.codes], tuple(levels), contrast)


@dataclass(frozen=True)
class Contrast:
    """What ``Treatment("b")`` or ``contr.sum`` stands for."""

    name: str
    reference: Any = None


def as_level(value: Any) -> Level:
    """Return `value` as JSON can hold it, and so that 1.0 is the level 1."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if type(value) in (str, int, bool) else str(value)


def check_level_count(size: int, name: str) -> None:
    if size > MAX_FACTOR_LEVELS:
        raise InputError(
            f"{name!r} has {size:,} levels; the limit is {MAX_FACTOR_LEVELS:,}. The usual cause is "
            'an id column used as a factor: leave it out (". - id"), or group by it ("| id").'
        )


def as_coded(values: np.ndarray | Coded, name: str) -> Coded:
    if isinstance(values, Coded):
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    distinct = distinct[~np.isnan(distinct)]
    check_level_count(len(distinct), name)
    if np.isinf(distinct).any():
        raise InputError(f"{name!r} has infinite values. Drop or recode those rows.")
    return Coded(np.where(np.isnan(values), -1, codes), tuple(map(as_level, distinct)))


def coding(factor: Coded, *, full: bool) -> tuple[np.ndarray, list[str]]:
    """Return the value of each design column at each level, and the columns' suffixes."""
    size = len(factor.levels)
    if full:
        return np.eye(size), [f"[{level}]" for level in factor.levels]
    if factor.contrast == "treatment":
        return np.eye(size)[1:], [f"[T.{level}]" for level in factor.levels[1:]]
    contrasts, prefix = _CODINGS[factor.contrast]
    matrix = contrasts().get_coding_matrix([str(level) for level in factor.levels])
    return np.array(matrix, dtype=float).T, [f"[{prefix}{name}]" for name in matrix.columns]
