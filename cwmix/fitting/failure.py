"""Saying why starts broke down."""

from dataclasses import dataclass

import numpy as np

from cwmix.arrays import Array, take
from cwmix.engine.blocks import Block
from cwmix.engine.model import Model, n_starts
from cwmix.engine.passes import log_joint
from cwmix.engine.race import Tally
from cwmix.errors import FitError, InputError
from cwmix.formula import Design, dependent_columns
from cwmix.parts.density.elliptical import Elliptical
from cwmix.parts.protocol import Part
from cwmix.parts.regression.base import RegressionPart
from cwmix.parts.scaling import Scaling

# A value that has this share of the rows, and this many times those of any other value, is a point
# mass rather than rounding. No continuous law describes it.
_HEAVY_TIES = 0.25
_STANDS_OUT = 3
# A value this many robust standard deviations out draws a component to itself.
_GROSS = 15


@dataclass(frozen=True)
class Ties:
    name: str
    value: float
    count: int
    point_mass: bool
    advice: str


def explain(model: Model, design: Design, block: Block, tally: Tally, survived: bool) -> None:
    """Raise if no start survived, or if most were drawn to heavy ties.

    What survives then is only what is left when the real structure is ruled out.
    """
    if survived and tally.collapsed <= max(tally.first_starts / 3, tally.starts / 6):
        return
    if not survived:
        _check_rank(model, block)
    ties = _find_ties(model, design, block, tally)
    if survived and (ties is None or not ties.point_mass):
        return
    how_many = f"All {tally.starts} starts" if tally.starts > 1 else "The start"
    if survived:
        how_many = f"{tally.collapsed} of {tally.starts} starts"
    if ties is not None:
        raise FitError(
            f"{how_many} failed: a component shrank onto the {ties.count:,} rows where {ties.name} "
            f"== {ties.value:g}, and the likelihood has no maximum there. Try {ties.advice}, a "
            "smaller k, or max_ratio='auto' to bound the variances."
        )
    cause = "the response is an exact function of the predictors, or the variables are collinear"
    remedy = "Check the formula"
    if model.k > 1 and not any(map(_fits_exactly, model.parts)):
        cause = "a component lost its rows, or shrank onto a few that it fits exactly"
        remedy = "Try a smaller k, a simpler model, or max_ratio='auto' to bound the variances"
        if outlier := _gross_outlier(model, design, block):
            remedy = f"{outlier} lies far from all other values; mend it, or try trim=0.01"
    link = next((p.link for p in model.parts if isinstance(p, RegressionPart)), "log")
    if model.overshoots and link not in ("log", "logit", "identity"):
        cause += f", or the {link} link gave an impossible mean"
    raise FitError(f"{how_many} failed with k={model.k}: {cause}. {remedy}.")


def _check_rank(model: Model, block: Block) -> None:
    """Only a failed fit is asked this: clusters very far apart also look collinear as a whole."""
    for part in model.parts:
        if isinstance(part, Elliptical) and block.rows.n > len(part.names):
            dependent = dependent_columns(block.rows.stack(part.names), list(part.names))
            if len(dependent) > 1:
                raise InputError(
                    f"The variables {', '.join(dependent)} are collinear, so their covariance "
                    "matrix is singular. Leave one out, or use a diagonal covariance such as 'VVI'."
                )


def _fits_exactly(part: Part) -> bool:
    return isinstance(part, RegressionPart) and (
        part.coding.dispersion < 1e3 * part.coding.least_dispersion
    )


def _gross_outlier(model: Model, design: Design, block: Block) -> str | None:
    for name, values, _ in _continuous_columns(model, design, block):
        distance = np.nan_to_num(np.abs(Scaling.learn(values[None]).apply(values[None])[0]))
        if distance.max() > _GROSS:
            return f"{name} = {values[distance.argmax()]:g}"
    return None


def _find_ties(model: Model, design: Design, block: Block, tally: Tally) -> Ties | None:
    members = []
    for wrecks in tally.wrecks:
        params = take(wrecks, slice(min(n_starts(wrecks), 4)))
        joint = log_joint(model, model.prepare(params), block)[0]
        labels = block.to_rows(joint.argmax(1))[~np.isnan(joint).any((1, 2))]
        members += [each == g for each in labels for g in range(model.k)]
    found = []
    for name, values, advice in _continuous_columns(model, design, block):
        candidates = [_commonest(values[rows], 0.8) for rows in members]
        if not members:
            candidates = [_commonest(values, _HEAVY_TIES)]
        for value in set(candidates) - {None}:
            count = int((values == value).sum())
            rival = np.unique(values[values != value], return_counts=True, equal_nan=False)[1]
            least = max(_HEAVY_TIES * len(values), _STANDS_OUT * rival.max(initial=0))
            found.append(Ties(name, value, count, count >= least, advice))  # type: ignore[arg-type]
    return max(found, key=lambda ties: ties.count, default=None)


def _commonest(values: Array, least_share: float) -> float | None:
    distinct, counts = np.unique(values[values == values], return_counts=True)
    if counts.max(initial=0) < max(3, least_share * counts.sum()):
        return None
    return float(distinct[counts.argmax()])


def _continuous_columns(model: Model, design: Design, block: Block) -> list[tuple[str, Array, str]]:
    columns = []
    for part in model.parts:
        if isinstance(part, RegressionPart) and part.family.can_collapse:
            assert block.rows.response is not None
            advice = "a discrete family such as 'poisson' or 'binomial'"
            columns.append((design.response[0], block.rows.response[0], advice))
        elif isinstance(part, Elliptical):
            columns += [
                (
                    name,
                    block.rows.variables[name],
                    f"density={{{name!r}: 'categorical'}} or 'poisson'",
                )
                for name in part.names
            ]
    return columns
