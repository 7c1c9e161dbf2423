"""Nested containers of arrays whose first axis is the start."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# An array, or a dict, list or tuple of trees.
Tree = Any


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching arrays of trees of one shape."""
    if type(tree) is dict:
        return {
            key: tree_map(function, value, *[other[key] for other in others])
            for key, value in tree.items()
        }
    if type(tree) is list or type(tree) is tuple:
        return [tree_map(function, *branches) for branches in zip(tree, *others)]
    return function(tree, *others)


def leaves(tree: Tree) -> Iterator[Array]:
    """The arrays of a tree, in the order that `tree_map` visits them."""
    if type(tree) is dict:
        tree = list(tree.values())
    if type(tree) is list or type(tree) is tuple:
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


def add(first: Tree, second: Tree) -> Tree:
    return tree_map(np.add, first, second)


def take(tree: Tree, starts: Any) -> Tree:
    """The given starts of every array."""
    return tree_map(lambda array: array[starts], tree)


def join(trees: Sequence[Tree]) -> Tree:
    """The starts of several trees, one after another."""
    return tree_map(lambda *arrays: np.concatenate(arrays), *trees)


def choose(mask: Array, chosen: Tree, otherwise: Tree) -> Tree:
    """Per start, `chosen` where `mask` holds."""
    return tree_map(
        lambda a, b: np.where(mask.reshape((-1,) + (1,) * (a.ndim - 1)), a, b), chosen, otherwise
    )


def flatten(tree: Tree) -> Array:
    """All values of each start as one row."""
    return np.concatenate([array.reshape(len(array), -1) for array in leaves(tree)], axis=1)


def unflatten(rows: Array, like: Tree) -> Tree:
    """The inverse of `flatten`, for any number of starts."""
    end = 0

    def cut(array: Array) -> Array:
        nonlocal end
        start, end = end, end + array.size // len(array)
        return rows[:, start:end].reshape(len(rows), *array.shape[1:])

    return tree_map(cut, like)
