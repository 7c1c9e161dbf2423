"""The one start that `init` asks for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.blocks import Block
from cwmix.engine.model import Model
from cwmix.engine.passes import log_joint, normalize, settle
from cwmix.errors import InputError
from cwmix.fitting.columns import aligned, read_labels
from cwmix.fitting.observations import Observations
from cwmix.formula import Design
from cwmix.parts.protocol import Params
from cwmix.results.base import FitBase

Responsibilities = Callable[[Block], Array]


def given_start(
    init: Any, model: Model, design: Design, observations: Observations
) -> list[Params]:
    if isinstance(init, FitBase):
        earlier = init._estimate
        _check_count(earlier.model.k, model.k, "components")
        if earlier.design.to_dict() == design.to_dict():
            if model.contains(earlier.model):
                return model.adopt(earlier.model, earlier.params)
            prepared = earlier.model.prepare(earlier.params)

            def posterior(block: Block) -> Array:
                joint = log_joint(earlier.model, prepared, block)[0]
                normalize(joint)
                return joint

            return settle(model, observations.source, posterior, 1)
        init = init.predict_proba(observations.frame).fillna(0.0)  # type: ignore[attr-defined]
    return settle(model, observations.source, responsibilities(init, model.k, observations), 1)


def _check_count(found: int, k: int, what: str) -> None:
    if found != k:
        raise InputError(f"init has {found} {what}, but k={k}. They must agree.")


def responsibilities(init: Any, k: int, observations: Observations) -> Responsibilities:
    """From labels, of which some may be missing or -1, or from a posterior matrix."""
    given = aligned("init", init, observations.frame, observations.keep)
    if given.ndim == 1:
        # A trimmed fit's labels can start another.
        codes, labels = read_labels("init", given.mask(given.isin([-1]) & (given.nunique() > k)))
        _check_count(len(labels), k, "distinct labels")
        matrix = (codes == np.arange(k)[:, None]).astype(float)
    else:
        _check_count(given.shape[1], k, "columns")
        try:
            matrix = given.to_numpy(float).T
        except (TypeError, ValueError):
            matrix = np.full(given.shape[::-1], np.nan)
        if not (np.isfinite(matrix).all() and matrix.min() >= 0 and matrix.any(1).all()):
            raise InputError(
                "As a matrix, init must hold posteriors: numbers from 0, and no column all 0."
            )
        matrix = matrix / np.maximum(matrix.sum(0), 1e-300)
    whole = observations.source.whole
    by_unit = whole.to_units(observations.in_source_order(matrix))
    by_unit = by_unit / np.maximum(by_unit.sum(0), 1.0)
    return lambda block: by_unit[None, :, block.span]
