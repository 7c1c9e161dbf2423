"""Learning a design from the training frame, and the checks that only training rows need."""

import numpy as np
import pandas as pd

from cwmix.errors import InputError
from cwmix.formula.assemble import assemble
from cwmix.formula.columns import learn_type, read_column
from cwmix.formula.design import Design, Table, make_table
from cwmix.formula.frames import get_column
from cwmix.formula.plan import Request, columns_of, make_plan
from cwmix.formula.rank import check_rank, is_constant
from cwmix.formula.rows import choose_rows
from cwmix.formula.scope import LearningScope
from cwmix.formula.wording import count

_FEWEST_IDS = 20  # A handful of rows may well have a level each.


def learn_design(
    frame: pd.DataFrame, request: Request, weights: np.ndarray | None = None
) -> tuple[Design, Table]:
    """Learn the types, levels and transform state of a model, and build its training table.

    Parameters
    ----------
    frame : DataFrame
        As `as_frame` returns it.
    request : Request
    weights : ndarray, optional
        A frequency for each row. Rows with 0 are left out; NaN counts as missing.

    Examples
    --------
    >>> frame = pd.DataFrame({"y": [1, 3, 2, None], "g": ["a", "b", "b", "c"]})
    >>> design, table = learn_design(frame, Request("y ~ g"))
    >>> design.terms, table.n_missing
    (('Intercept', 'g[T.b]'), 1)
    """
    plan = make_plan(request, frame.columns.tolist())
    names = dict.fromkeys([*columns_of(plan.nodes), *request.columns])
    labels = {*plan.factored, *request.categorical}
    raw = {
        name: read_column(get_column(frame, name), name, factor=name in labels) for name in names
    }
    gaps = {name: found for name in raw if (found := raw[name].gaps()) is not None}
    if plan.group is not None and (ids := get_column(frame, plan.group)).hasnans:
        gaps[plan.group] = ids.isna().to_numpy()
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
    keep, n_missing = choose_rows(plan, request, raw, gaps, weights, len(frame))
    for name, found in gaps.items():
        if found[keep].all():
            raise InputError(f"Column {name!r} has no observed value. Remove it from the formula.")
    rows = None if keep.all() else keep
    schema = {name: learn_type(raw[name], rows, name, factor=name in labels) for name in raw}
    scope = LearningScope(raw, keep, schema, {})
    scope.weights = None if weights is None else weights[keep]
    design = assemble(request, plan, scope)
    if weights is None:
        _check_no_ids(design, scope.size)
    table = make_table(design, scope, frame, keep, n_missing)
    _check_variation(design, table)
    return design, table


def _check_no_ids(design: Design, size: int) -> None:
    levels = {name: design.levels(name) for name in columns_of(design.recipe.plan.nodes)}
    for name, found in (levels | {v.name: v.levels for v in design.variables}).items():
        if found is not None and len(found) == size >= _FEWEST_IDS:
            raise InputError(
                f"{name!r} has a different level in each of the {size:,} rows, like an id column. "
                f'Leave it out, as in ". - {name}", or make it the index.'
            )


def _check_variation(design: Design, table: Table) -> None:
    rows = count(int(np.count_nonzero(table.keep)), "row")
    if table.response is not None and is_constant(table.response).all():
        raise InputError(
            f"The response {', '.join(design.response)!r} is constant: it is "
            f"{np.fmax.reduce(table.response[0]):g} in the {rows} used. There is nothing to fit."
        )
    if table.response is not None and len(table.response) == 2:
        for name, counts in zip(design.response, table.response):
            if not np.nan_to_num(counts).any():
                raise InputError(
                    f"The response is constant: {name!r} is 0 in the {rows} used, so every trial "
                    "has the same outcome."
                )
    for name, values in table.variables.items():
        if is_constant(values):
            raise InputError(
                f"The variable {name!r} is constant: it is {np.fmax.reduce(values):g} in the "
                f"{rows} used. Remove it from the formula."
            )
    if table.predictors is not None:
        check_rank(table.predictors, design.terms, design.intercept, "The regression")
    if table.concomitant is not None:
        intercept = design.recipe.concomitant.intercept
        check_rank(table.concomitant, design.concomitant_terms, intercept, "concomitant")
