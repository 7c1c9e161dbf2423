"""The ordering constraints that hold with equality in a fit, and coordinates that keep them."""

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.structure import Chart, State
from cwmix.covariance.ultrametric.blocks import membership, summarize, with_covariance
from cwmix.covariance.ultrametric.ordering import gaps, least_linked
from cwmix.covariance.ultrametric.parameters import parameters
from cwmix.covariance.ultrametric.scoring import information


def active_constraints(code: str, m: int, state: State) -> list[str]:
    """A phrase for each kind of active constraint, with the components where it is."""
    k = state["levels"].shape[1]
    index = parameters(code, k, m).index
    active = _active_pairs(code, m, state)[0][index[:, :, None], index[:, None, :]]
    floor = "zero" if code[3] == "Z" else "the largest between-group covariance"
    kinds = {
        f"the variance of a lone variable is held at {floor}": active[:, :m],
        f"a within-group covariance is held at {floor}": active[:, m : 2 * m],
        "successive joins of the tree are held at one level": active[:, 2 * m :],
    }
    phrases = []
    for phrase, pairs in kinds.items():
        components = np.flatnonzero(pairs.any((1, 2)))
        if len(components) == k:
            phrases.append(phrase + (" in every component" if k > 1 else ""))
        elif len(components):
            phrases.append(f"{phrase} in {len(components)} of {k} components")
    return phrases


def chart_around(code: str, m: int, state: State) -> Chart:
    """One coordinate for each set of levels that the code or an active constraint ties."""
    group, tree, levels = state["group"], state["tree"], state["levels"]
    k = levels.shape[1]
    layout = parameters(code, k, m)
    blocks = summarize(np.full((1, k), 1 / k), state["covariance"], group, m)
    free = layout.free(blocks["size"])[0]
    cluster = least_linked(np.arange(len(free))[None], _active_pairs(code, m, state))[0]
    directions = (np.setdiff1d(cluster, cluster[~free])[:, None] == cluster).astype(float)
    # In standard errors for one row, so that a small step stays positive definite in any units.
    curvature = ((directions @ information(layout, blocks, tree, levels)[0]) * directions).sum(1)
    directions /= np.sqrt(curvature)[:, None]

    def at(steps: Array) -> State:
        moved = levels + (steps @ directions)[:, layout.index]
        return with_covariance(group.repeat(len(steps), 0), tree.repeat(len(steps), 0), moved)

    return Chart(len(directions), at, tuple(active_constraints(code, m, state)))


def _active_pairs(code: str, m: int, state: State) -> Array:
    layout = parameters(code, state["levels"].shape[1], m)
    above = layout.order(membership(state["group"], m).sum(-1), state["tree"])
    return above & (gaps(layout.of(state["levels"])) == 0)
