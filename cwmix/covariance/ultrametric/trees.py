"""Trees over the groups: proposals by average linkage, and their neighbours."""

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.ultrametric.blocks import Blocks
from cwmix.covariance.ultrametric.codes import PER_GROUP


def agglomerate(similarity: Array, weight: Array, clusters: int) -> tuple[Array, Array]:
    """Average linkage of `(B, n, n)`, the most similar first, until `clusters` are left.

    Returns each item's cluster, numbered from 0, and the joins in the form of a tree.
    """
    count, n = weight.shape
    rows, items = np.arange(count), np.arange(n)
    # A failed start still has to yield a valid partition.
    similarity = np.where(np.isfinite(similarity), similarity, 0.0)
    weight = np.where((weight > 0) & (weight < np.inf), weight, 1.0)
    similarity[:, items, items] = -np.inf
    leader = np.tile(items, (count, 1))
    joins = np.empty((count, n - clusters, n), np.int8)
    for join in range(n - clusters):
        kept, gone = np.divmod(similarity.reshape(count, -1).argmax(1), n)
        leaving = leader == gone[:, None]
        joins[:, join] = (leader == kept[:, None]).astype(np.int8) - leaving
        leader = np.where(leaving, kept[:, None], leader)
        first, second = weight[rows, kept, None], weight[rows, gone, None]
        merged = first * similarity[rows, kept] + second * similarity[rows, gone]
        similarity[rows, kept] = similarity[rows, :, kept] = merged / (first + second)
        similarity[rows, gone] = similarity[rows, :, gone] = -np.inf
        weight[rows, kept] += second[:, 0]
    number = np.cumsum(leader == items, axis=1) - 1
    return number[rows[:, None], leader], joins


def has_choice_of_tree(code: str, m: int) -> bool:
    return m > 2 and code[3] in PER_GROUP


def propose_tree(code: str, blocks: Blocks) -> Array:
    """A tree for each component, the same for all unless the code frees it."""
    starts, k, m = blocks["size"].shape
    if not has_choice_of_tree(code, m):
        chain = np.tri(m - 1, m, dtype=np.int8) - np.eye(m - 1, m, 1, dtype=np.int8)
        return np.tile(chain, (starts, k, 1, 1))
    scatter = blocks["scatter"]
    if code[3] == "E":
        scatter = (blocks["weight"][..., None, None] * scatter).sum(1, keepdims=True)
    stack = scatter.reshape(-1, m, m)
    # The covariances of a group whose mean varies little are the better determined.
    variance = stack.diagonal(0, 1, 2)
    tree = agglomerate(stack, variance.min(1, keepdims=True) / variance, 1)[1]
    return tree.reshape(starts, -1, m - 1, m).repeat(k // scatter.shape[1], axis=1)


def neighbouring_trees(tree: Array, levels: Array, limit: int) -> Array:
    """Trees in which a branch of a join changes places with that join's sibling.

    Maps `(B, m - 1, m)` to `(B, C, m - 1, m)`: two trees for each of the `limit` joins whose
    `levels` are closest to their parents'.
    """
    count, joins, m = tree.shape
    rows, variants = np.arange(count)[:, None], np.arange(2 * min(limit, m - 2))
    under = np.abs(tree)
    size = under.sum(-1)
    holds = (under[:, :, None] <= under[:, None]).all(-1) & ~np.eye(joins, dtype=bool)
    parents = np.where(holds, size[:, None], m + 1).argmin(-1)
    drop = np.where(size < m, levels - levels[rows, parents], np.inf)
    child = np.argsort(drop, axis=1)[:, variants // 2]
    parent = parents[rows, child]
    stays = (tree[rows, child] == (1 - 2 * (variants % 2))[:, None]).astype(np.int8)
    leaves, arrives = under[rows, child] - stays, under[rows, parent] - under[rows, child]
    trees = tree[:, None].repeat(len(variants), axis=1)
    trees[rows, variants, child] = stays - arrives
    trees[rows, variants, parent] = stays + arrives - leaves
    return trees
