"""One pass over the data: log-densities, responsibilities and statistics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cwmix.arrays import Array, Tree, join, take
from cwmix.engine.blocks import Block, Source
from cwmix.engine.model import Model, n_starts
from cwmix.engine.threads import spread
from cwmix.engine.trimming import Cutoff, central_in_x, find_cutoff
from cwmix.parts.protocol import Collect, Params

# The size of an (S, K, rows) array that stays in the cache; more starts are taken in turns.
_CACHED_VALUES = 100_000
# A rule for which units count, from their `(S, units)` scores.
Cut = Callable[[Array], Cutoff]


def expect(
    model: Model, source: Source, params: list[Params], coarse: bool = False
) -> tuple[Array, list[Tree]]:
    """The objective of each start, and the pooled statistics for its update."""

    def run(starts: slice | None) -> tuple[Array, list[Tree]]:
        prepared = model.prepare(params if starts is None else take(params, starts))
        cut = trimming_rule(model, source, prepared)
        objective, stats = source.total(partial(_expect_block, model, prepared, cut, coarse))
        return objective, model.pool(prepared, stats)

    objective, pooled = _in_turns(run, n_starts(params), model, source)
    return objective, pooled


def settle(
    model: Model, source: Source, resp: Callable[[Block], Array], starts: int
) -> list[Params]:
    """Parameters fitted to fixed `(S, K, units)` responsibilities."""

    def run(chosen: slice | None) -> list[Params]:
        chosen = chosen or slice(starts)
        params = model.initial(len(range(starts)[chosen]))
        for _ in range(max(part.start_steps for part in model.parts)):
            prepared = model.prepare(params)
            stats = source.total(partial(_settle_block, model, prepared, resp, chosen))
            params = model.update(params, model.pool(prepared, stats))
        return params

    return _in_turns(run, starts, model, source)


def log_joint(model: Model, prepared: list[Any], block: Block) -> tuple[Array, list[Collect]]:
    """`(S, K, units)` logs of weight times density, and each term's way to its statistics."""
    log_weight, collect = model.terms[0].evaluate(prepared[0], block.encoded(model.terms[0]))
    collectors, total = [collect], None
    for term, ready in zip(model.terms[1:], prepared[1:]):
        log_prob, collect = term.evaluate(ready, block.encoded(term))
        collectors.append(collect)
        total = log_prob if total is None else _plus(total, log_prob)
    total = _plus(np.zeros(block.n_units) if total is None else block.to_units(total), log_weight)
    if block.known is not None:
        barred = (block.known >= 0) & (block.known != np.c_[list(model.classes or range(model.k))])
        total += np.where(barred, -np.inf, 0.0)
    return total, collectors


def normalize(joint: Array, weights: Array | None = None, coarse: bool | None = None) -> Array:
    """Turn `joint` into posteriors times `weights`, in place; returns the units' log-densities.

    A pass of EM sets `coarse`: True for single precision, and False for posteriors that stop at
    1e-217 instead of underflowing, which takes four times as long.
    """
    top = joint.max(1)
    joint -= top[:, None]
    if coarse is False:
        np.maximum(joint, -500.0, out=joint)
    np.exp(joint, out=joint, dtype=np.float32 if coarse else float)
    total = joint.sum(1)
    joint *= ((1.0 if weights is None else weights) / total)[:, None]
    top += np.log(total, out=total)
    return top


def weigh(
    model: Model, block: Block, joint: Array, cut: Cut | None, coarse: bool = False
) -> tuple[Array, Array, Array | None]:
    """Turn `joint` into responsibilities in place.

    Returns the objective, the units' log-densities and, under trimming, their weights as kept.
    """
    if cut is None:
        density = normalize(joint, block.weights, coarse)
        return density.sum(1) if block.weights is None else density @ block.weights, density, None
    density = _assign(joint) if model.two_step else normalize(joint, coarse=False)
    scores = density - baseline(model, block)
    kept = cut(scores).kept(scores) * block.unit_weights
    joint *= kept[:, None]
    if model.trimming and model.trimming.x_share:
        joint[:] = central_in_x(_covariates(model, block), joint, model.trimming.x_share)
        # Rounding within components makes the number kept vary, which must not decide the race.
        weight = joint.sum(1)
        scale = kept.sum(1) * (1.0 - model.trimming.x_share) / weight.sum(1)
        # Outright assignment gains by emptying a component, and k must not change.
        scale[(joint.sum(2) < 1e-9).any(1)] = np.nan
        return (scores * weight).sum(1) * scale, density, kept
    return (scores * kept).sum(1), density, kept


def trimming_rule(model: Model, source: Source, prepared: list[Any]) -> Cut | None:
    if model.trimming is None:
        return None
    kept_weight = model.trimming.kept_weight(source.total_weight, source.whole_weights)
    if source.only is not None:
        return partial(find_cutoff, weights=source.only.weights, kept_weight=kept_weight)
    # The cut-off is a quantile over all units, so it takes a pass of its own.
    cutoff = source.cutoff(partial(unit_scores, model, prepared), kept_weight)
    return lambda scores: cutoff


def unit_scores(model: Model, prepared: list[Any], block: Block) -> Array:
    """`(S, units)`: how ordinary each unit is."""
    joint = log_joint(model, prepared, block)[0]
    return (joint.max(1) if model.two_step else normalize(joint, coarse=False)) - baseline(
        model, block
    )


def baseline(model: Model, block: Block) -> Array | float:
    """The part of a unit's log-density that is owed to its size and its gaps."""
    by_row = sum(term.baseline(block.encoded(term)) for term in model.terms[1:])
    if block.sizes is None:
        return by_row
    row_baseline = model.trimming.row_baseline if model.trimming else 0.0
    return block.to_units(np.zeros(block.rows.n) + by_row + row_baseline)


def collect_all(model: Model, block: Block, collectors: list[Collect], resp: Array) -> list[Tree]:
    by_row = block.to_rows(resp)
    return [
        collect(resp if term.per_group else by_row.sum(1, keepdims=True) if term.common else by_row)
        for term, collect in zip(model.terms, collectors)
    ]


def _expect_block(
    model: Model, prepared: list[Any], cut: Cut | None, coarse: bool, block: Block
) -> Tree:
    joint, collectors = log_joint(model, prepared, block)
    return weigh(model, block, joint, cut, coarse)[0], collect_all(model, block, collectors, joint)


def _settle_block(
    model: Model, prepared: list[Any], resp: Callable[[Block], Array], starts: slice, block: Block
) -> Tree:
    collectors = [
        term.collector(ready, block.encoded(term)) for term, ready in zip(model.terms, prepared)
    ]
    given = resp(block)[starts]
    return collect_all(model, block, collectors, given * block.unit_weights)


def _in_turns(
    run: Callable[[slice | None], Tree], starts: int, model: Model, source: Source
) -> Tree:
    turns = min(starts, -(-starts * model.k * source.block_rows // _CACHED_VALUES))
    if turns <= 1:
        return run(None)
    turns = min(starts, turns + turns % 2)
    slices = [slice(starts * i // turns, starts * (i + 1) // turns) for i in range(turns)]
    return join(spread(run, slices) if source.only is not None else [run(s) for s in slices])


def _plus(total: Array, more: Array) -> Array:
    if total.ndim == 3 and total.shape[1] >= more.shape[1]:
        total += more
        return total
    return total + more


def _assign(joint: Array) -> Array:
    top = joint.max(1)
    joint[:] = joint.argmax(1)[:, None] == np.arange(joint.shape[1])[:, None]
    return top


def _covariates(model: Model, block: Block) -> Array:
    """Each unit's mean regressors: the regression's coordinates, less the response."""
    regression = model.terms[1]
    coordinates = regression.coordinates(block.encoded(regression))
    assert coordinates is not None
    return block.to_units(coordinates[:-1]) / (1 if block.sizes is None else block.sizes)
