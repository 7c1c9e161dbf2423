"""The one row mask of a model, and where gaps may stay."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from cwmix.errors import InputError
from cwmix.formula.columns import ColumnType, RawColumn
from cwmix.formula.plan import Plan, Request, columns_of
from cwmix.formula.syntax import Node
from cwmix.formula.wording import count

Typed = ColumnType | RawColumn


def linear_columns(plan: Plan, types: Mapping[str, Typed]) -> list[str]:
    """Name the numeric columns that enter the regression only as themselves."""
    side = plan.regression
    uses = Counter(name for term in side.terms for name in columns_of(term))
    uses.update(columns_of(side.offsets))
    alone = (term[0].text for term in side.terms if len(term) == 1 and term[0].is_column)
    return [name for name in alone if uses[name] == 1 and types[name].is_number]


def gap_rules(
    plan: Plan, request: Request, types: Mapping[str, Typed], *, regression: bool = True
) -> dict[str, str]:
    """Return the columns whose gaps EM can't integrate out, each with the reason."""
    rules = dict.fromkeys(request.columns, "a custom part reads it")
    if regression:
        linear = set(linear_columns(plan, types))
        modelled = {node.text for node in plan.variables if node.is_column}
        for name in columns_of(plan.regression.nodes):
            if not types[name].is_number or name in plan.factored or name in request.categorical:
                rules[name] = "it is a categorical regressor"
            elif name not in linear:
                rules[name] = "it enters the regression through a transform or an interaction"
            elif name not in modelled:
                rules[name] = (
                    "it is a regressor with no density of its own (cwm gives one to each "
                    "column in covariates)"
                )
        rules |= dict.fromkeys(columns_of(plan.regression.offsets), "it is in an offset")
    reason = "it is a concomitant variable, which has no density"
    return rules | dict.fromkeys(columns_of(plan.concomitant.nodes), reason)


def choose_rows(
    plan: Plan,
    request: Request,
    types: Mapping[str, Typed],
    gaps: Mapping[str, np.ndarray],
    weights: np.ndarray | None,
    size: int,
) -> tuple[np.ndarray, int]:
    """Return the mask of the rows to fit, and how many were dropped for gaps."""
    wanted = np.ones(size, dtype=bool) if weights is None else weights != 0
    gaps = {name: found & wanted for name, found in gaps.items()}
    causes = {f"column {name!r}": found for name, found in gaps.items()}
    keep = wanted.copy()
    if weights is not None:
        causes["weights"] = np.isnan(weights)
        keep &= ~causes["weights"]
    if request.missing == "raise" and (tally := _tally(causes)):
        raise InputError(
            f'There are missing values, and missing="raise": {tally}. Fill them in, or pass '
            'missing="drop" or missing="em".'
        )
    if request.missing != "em":
        keep &= ~_any(gaps.values(), size)
    elif gaps:
        keep &= _something_observed(plan, gaps, size)
        rules = gap_rules(plan, request, types)
        if plan.group is not None:
            rules[plan.group] = "it is the group id, which has no distribution"
        for name, reason in rules.items():
            if name in gaps and (number := int((gaps[name] & keep).sum())):
                raise InputError(
                    f'Column {name!r} has {count(number, "missing value")}, for which missing="em" '
                    f"has no closed form: {reason}. Drop those rows with "
                    f'data.dropna(subset=[{name!r}]), fill them in, or pass missing="drop".'
                )
    if not keep.any():
        cause = "all weights are 0" if size else "the data is empty"
        if wanted.any():
            cause = f"none of the {size:,} is complete enough (missing: {_tally(causes)})"
        raise InputError(f"There are 0 rows to fit: {cause}.")
    return keep, int(np.count_nonzero(wanted) - np.count_nonzero(keep))


def _any(masks: Iterable[np.ndarray], size: int) -> np.ndarray:
    found = np.zeros(size, dtype=bool)
    for mask in masks:
        found |= mask
    return found


def _something_observed(plan: Plan, gaps: Mapping[str, np.ndarray], size: int) -> np.ndarray:
    outcomes: list[list[Node]] = [[node] for node in plan.variables]
    if plan.response:
        outcomes.append(plan.response)
    if not outcomes:
        return np.ones(size, dtype=bool)
    hidden = (_any((gaps[n] for n in columns_of(nodes) if n in gaps), size) for nodes in outcomes)
    return _any((~mask for mask in hidden), size)


def _tally(causes: Mapping[str, np.ndarray]) -> str:
    counts = sorted(((int(mask.sum()), name) for name, mask in causes.items()), reverse=True)
    return ", ".join(f"{number:,} in {name}" for number, name in counts[:8] if number)
